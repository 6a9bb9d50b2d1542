"""What `/metrics` reports."""

from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "deepspeech", "registry": self._registry}
        self.requests = Counter("requests", "Transcription requests.", ["status"], **ours)
        self.requests_held = Gauge("requests_held", "Requests waiting or in work.", **ours)
        self.streams_open = Gauge("streams_open", "Live connections.", **ours)
        self.request_seconds = Histogram(
            "request_seconds",
            "Time from a request's headers to its transcript.",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
            **ours,
        )
        self.audio_seconds = Counter("audio_seconds", "Audio transcribed.", **ours)
        self.batch_clips = Histogram(
            "batch_clips",
            "Clips in each call of the model.",
            buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256),
            **ours,
        )

    async def page(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)
