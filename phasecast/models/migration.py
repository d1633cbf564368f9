"""Migration of manifests that earlier releases wrote."""

from msgspec.structs import replace

from phasecast.schemas.manifest import (
    ClassifierConfig,
    Manifest,
    NoveltyConfig,
    PhaseClassifierConfig,
)

_FORMAT_1_SUFFIXES = {"rise": "diff", "rose": "diff_lag1", "shift": "delta_from_mean"}


def migrate_manifest(manifest: Manifest) -> Manifest:
    """Return `manifest` in the current format. Format 1 differs in the names of model inputs."""
    if manifest.format != 1:
        return manifest
    return replace(
        manifest,
        format=2,
        yarn_classifier=_migrate_phase_classifier(manifest.yarn_classifier),
        host_only_classifier=_migrate_phase_classifier(manifest.host_only_classifier),
    )


def _migrate_phase_classifier(config: PhaseClassifierConfig | None) -> PhaseClassifierConfig | None:
    if config is None:
        return None
    transition_classifier = config.transition_classifier
    return replace(
        config,
        classifier=_rename_features(config.classifier),
        transition_classifier=transition_classifier and _rename_features(transition_classifier),
        novelty=_rename_features(config.novelty),
    )


def _rename_features[ConfigT: (ClassifierConfig, NoveltyConfig)](config: ConfigT) -> ConfigT:
    names = (
        prefix + dot + _FORMAT_1_SUFFIXES.get(suffix, suffix)
        for prefix, dot, suffix in (name.rpartition(".") for name in config.feature_names)
    )
    return replace(config, feature_names=tuple(names))
