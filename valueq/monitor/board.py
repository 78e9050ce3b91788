"""A run's TensorBoard event file."""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.monitor.records import framed, records_in

HISTOGRAM_BUCKETS = 30
PICTURE = "policy.png"  # Of the final values and policy, beside the event files.


class Board:
    """Writes events at once, with no thread, so that a full disk is an error of the run's."""

    def __init__(self, folder: Path, settings: Mapping[str, Any], first_step: int) -> None:
        path = folder / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"
        self._file = path.open("xb")
        self._write(file_version="brain.Event:2")
        # TensorBoard drops any earlier file's points from this step on.
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))
        self._write(summary=_hyperparameters(settings, "/".join(folder.parts[-2:])))

    def log(self, step: int, report: Mapping[str, float | Array | bytes]) -> None:
        """Logs each number as a point of a curve, each array as a histogram, and bytes as a PNG.

        All go in one event, which costs a sixth as much as an event for each.
        """
        values = [_summary_value(tag, value) for tag, value in report.items()]
        self._write(step=step, summary=Summary(value=values))

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        self._file.write(framed(Event(wall_time=time.time(), **fields).SerializeToString()))
        self._file.flush()


def _hyperparameters(settings: Mapping[str, Any], name: str) -> Any:
    """Returns the summary that fills the run's row in the HPARAMS tab."""
    data = HParamsPluginData()
    session = data.session_start_info
    session.group_name, session.start_time_secs = name, time.time()
    for key, value in settings.items():
        kind = {bool: "bool_value", int: "number_value", float: "number_value"}.get(type(value))
        if not key.endswith("_target_"):
            setattr(session.hparams[key], kind or "string_value", value if kind else str(value))
    metadata = {"plugin_data": {"plugin_name": "hparams", "content": data.SerializeToString()}}
    return Summary(value=[{"tag": "_hparams_/session_start_info", "metadata": metadata}])


def _summary_value(tag: str, value: float | Array | bytes) -> Any:
    if isinstance(value, bytes):
        return Summary.Value(tag=tag, image=Summary.Image(encoded_image_string=value))
    if not isinstance(value, np.ndarray):
        return Summary.Value(tag=tag, simple_value=value)
    low, high = value.min(), value.max()
    # np.histogram refuses a range too narrow for its buckets, which converged errors can be.
    edges = np.linspace(low, high, HISTOGRAM_BUCKETS + 1)[1:]
    counts = np.diff(np.searchsorted(np.sort(value), edges, "right"), prepend=0)
    histogram = HistogramProto(
        min=low, max=high, num=len(value), bucket_limit=edges.tolist(), bucket=counts.tolist()
    )
    return Summary.Value(tag=tag, histo=histogram)


def read_curves(folder: Path, tags: Collection[str] | None = None) -> dict[str, Array]:
    """Returns rows of (step, value) for each of these tags that was logged, or for every curve."""
    points: dict[str, dict[int, float]] = {}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        try:
            events = [Event.FromString(record) for record in records_in(path.read_bytes())]
        except ValueError:
            raise UsageError(f"{path.name} is damaged.") from None
        for event in events:
            if event.HasField("session_log"):  # A resume: the points from here on were lost.
                points = {
                    tag: {s: v for s, v in old.items() if s < event.step}
                    for tag, old in points.items()
                }
            for value in event.summary.value:
                if value.tag in tags if tags else value.HasField("simple_value"):
                    points.setdefault(value.tag, {})[event.step] = value.simple_value
    return {tag: np.array(sorted(curve.items())) for tag, curve in points.items() if curve}
