"""Logging a run to MLflow."""

import json
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from featsift.errors import InputError
from featsift.events import End, Event, NewBest
from featsift.printing import without_credentials
from featsift.report.page import REPORT, report_page
from featsift.version import __version__
from featsift.workflow.export.writing import COLUMNS, SCRIPT


class MLflowCallback:
    """Logs a search's settings, curve, selected columns, report and final model.

    It logs to the active MLflow run. If there is none, each search gets a run of its own.

    Attributes
    ----------
    run_id : str or None
        Of the last search.
    model_uri : str or None
        For `mlflow.pyfunc.load_model`, if that search had `refit`.
    """

    def __init__(self) -> None:
        try:
            import mlflow  # noqa: F401
        except ImportError:
            raise InputError("Logging to MLflow needs a library: pip install 'featsift[mlflow]'.") from None
        self.run_id: str | None = None
        self.model_uri: str | None = None
        self._bests: list[tuple[float, int, int]] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, NewBest) and event.score is not None:
            self._bests.append((event.score, len(event.features), round(time.time() * 1000)))
        elif isinstance(event, End):
            import mlflow

            bests, self._bests = self._bests, []
            active = mlflow.active_run()
            with nullcontext(active) if active else mlflow.start_run() as run:
                self.run_id, self.model_uri = run.info.run_id, None
                self._log(mlflow, event.search, bests)

    def _log(self, mlflow: Any, search: Any, bests: list[tuple[float, int, int]]) -> None:
        result, metric = search._result(explained=True), mlflow.entities.Metric
        now = round(time.time() * 1000)
        scores = {"search_score": result.chosen.score, "expected_score": result.expected_score}
        scores |= {"held_out_score": result.held_out and result.held_out.score, "n_selected": result.size}
        metrics = [metric(key, value, now, 0) for key, value in scores.items() if value is not None]
        metrics += [metric("curve", point.score, now, point.size) for point in result.curve or ()]
        for step, (score, size, moment) in enumerate(bests):
            metrics += [metric("best_score", score, moment, step), metric("best_size", size, moment, step)]
        mlflow.MlflowClient().log_batch(self.run_id, metrics)
        mlflow.log_dict({"selected": result.selected}, "selected.json")
        mlflow.log_text(report_page(result), REPORT)
        mlflow.set_tags({"featsift.stop_reason": result.stop_reason, "featsift.model": result.model})
        if search._final_model and result.selected:
            self.model_uri = _log_model(mlflow, search)
        # Last, since MLflow refuses other values for those that the active run has.
        settings = search.get_params(deep=False) | {"scoring": result.scoring, "callbacks": None}
        mlflow.log_params(
            {key: without_credentials(str(value)) for key, value in settings.items() if value is not None}
        )


def _log_model(mlflow: Any, search: Any) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        search.export(folder := Path(scratch, "export"))
        about = json.loads((folder / COLUMNS).read_text(encoding="utf-8"))
        needs = ["numpy", "pandas", "scikit-learn", *{about["library"]} - {"sklearn"}]
        needs += ["featsift"] * bool(about["needs_featsift"])
        versions = about["versions"] | {"featsift": __version__}
        logged = mlflow.pyfunc.log_model(
            name="model",
            loader_module=SCRIPT.stem,
            data_path=str(folder),
            code_paths=[str(SCRIPT)],
            pip_requirements=[f"{name}=={versions[name]}" for name in needs],
        )
    return str(logged.model_uri)
