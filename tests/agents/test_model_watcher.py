import pytest
from msgspec.structs import replace

from phasecast.agents.model_watcher import ModelWatcher
from phasecast.models.bundle import Bundle, build_file_name, load_bundle
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.settings import Settings


def make_bundle(bundle, version):
    """Copy `bundle` as `version`, with its forecaster under a file name of its own."""
    config = bundle.manifest.forecaster
    files = dict(bundle.files)
    files[name := build_file_name("forecaster", version.encode())] = files.pop(config.file)
    forecaster = replace(config, file=name)
    return Bundle(replace(bundle.manifest, version=version, forecaster=forecaster), files)


def test_empty_directory_gives_the_bundled_model_until_one_is_saved(bundle, tmp_path):
    watcher = ModelWatcher(tmp_path, Settings())
    assert (watcher.bundle.manifest, watcher.load_replacement()) == (bundle.manifest, None)
    make_bundle(bundle, "new").save(tmp_path)
    assert watcher.load_replacement().manifest.version == "new"
    assert watcher.load_replacement() is None


def test_missing_directory_is_an_error(tmp_path):
    with pytest.raises(PhasecastError, match="cannot load model file"):
        ModelWatcher(tmp_path / "missing", Settings())


def test_incomplete_replacement_is_logged_once_and_loaded_when_it_is_whole(
    bundle, tmp_path, caplog
):
    bundle.save(tmp_path)
    watcher, new = ModelWatcher(tmp_path, Settings()), make_bundle(bundle, "new")
    Bundle(new.manifest, {}).save(tmp_path)
    assert [watcher.load_replacement(), watcher.load_replacement()] == [None, None]
    assert new.manifest.forecaster.file in watcher.error
    assert (watcher.bundle.manifest, caplog.text.count("keeping model")) == (bundle.manifest, 1)
    new.save(tmp_path)
    assert (watcher.load_replacement().manifest.version, watcher.error) == ("new", None)


def test_save_keeps_the_files_of_the_previous_bundle_and_of_the_user(bundle, tmp_path):
    (tmp_path / "own.onnx").touch()
    bundles = [make_bundle(bundle, version) for version in "abc"]
    for each in bundles:
        each.save(tmp_path)
    expected = {"manifest.json", "own.onnx", *bundles[1].files, *bundles[2].files}
    assert {path.name for path in tmp_path.iterdir()} == expected
    assert load_bundle(tmp_path).manifest.version == "c"
