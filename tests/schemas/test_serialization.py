import json

import jsonschema
import pytest

from phasecast.schemas.json_schema import build_json_schema
from phasecast.schemas.metrics import Metric
from phasecast.schemas.serialization import MessageDecoder, encode_json
from tests.support.factories import make_sample

decoder = MessageDecoder(Metric)


def test_unknown_fields_are_ignored_and_missing_fields_are_null():
    [message], failures = decoder.decode(
        b'{"type":"host","cluster":"c","host":"a","time_ms":1,"x":[2]}'
    )
    assert (message.cpu_pct, failures) == (None, ())


def test_invalid_array_element_does_not_affect_the_others():
    messages, [failure] = decoder.decode(
        encode_json([make_sample(1), make_sample(2, cpu=-1), make_sample(3)])
    )
    assert messages == [make_sample(1), make_sample(3)]
    assert "cpu_pct" in failure.reason


def test_json_schema_agrees_with_the_decoder():
    document = json.loads(encode_json(make_sample(1)))
    jsonschema.validate(document, build_json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"cpu_pct": -1}, build_json_schema("host"))
