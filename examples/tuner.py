"""A tuner that runs one parameter search per job and long phase, and caches the result."""

from phasecast.client import Application, Client, Tag

best_settings: dict[tuple[str, str | None, Tag], str] = {}


def search_parameters(app: Application, budget_s: float) -> str:
    """Put your parameter search for `app` here. Its phase should last `budget_s` more seconds."""
    return f"the settings found in {budget_s:.0f} s"


for app in Client().subscribe(Application):
    if app.retune and app.phase_end_ms:
        key = app.cluster, app.name, app.label.phase
        if key not in best_settings:
            best_settings[key] = search_parameters(app, (app.phase_end_ms - app.end_ms) / 1000)
        print(f"{app.app}: {app.label.phase.words}: apply {best_settings[key]}", flush=True)
