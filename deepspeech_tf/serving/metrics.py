"""What `/metrics` reports."""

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
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "deepspeech_requests", "Transcription requests.", ["status"], registry=registry
        )
        self.requests_held = Gauge(
            "deepspeech_requests_held", "Requests waiting or in work.", registry=registry
        )
        self.request_seconds = Histogram(
            "deepspeech_request_seconds",
            "Time from a request's headers to its transcript.",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
            registry=registry,
        )
        self.audio_seconds = Counter(
            "deepspeech_audio_seconds", "Audio transcribed.", registry=registry
        )
        self.batch_clips = Histogram(
            "deepspeech_batch_clips",
            "Clips in each call of the model.",
            buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256),
            registry=registry,
        )

    async def page(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)
