"""A trained label model, run by onnxruntime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import numpy as np
from onnxruntime import InferenceSession, SessionOptions

from coralbot.domain.labels import Forecast, LabelRequest
from coralbot.models.labels.blend import NetworkScores, Plain, Weights, probabilities, signals
from coralbot.models.labels.inputs import Floats, ParsedRequest, RequestReader, code_arrays, prompt_arrays
from coralbot.models.labels.lexicon import Lexicon
from coralbot.models.labels.manifest import LabelManifest, open_bundle, read_manifest


@dataclass(frozen=True)
class Onnx:
    """One exported network. `read` gives its file, which is too large to keep beside it."""

    read: Callable[[], bytes | memoryview]

    @cached_property
    def _session(self) -> InferenceSession:
        options = SessionOptions()
        # An arena keeps what the longest request needed, and saves no measurable time.
        options.enable_cpu_mem_arena = False
        # Threads that spin between requests would take cores from the other network, and the web server.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Given bytes, a session copies them twice as it loads, and then holds them for good.
        with TemporaryFile() as file:
            file.write(self.read())
            file.seek(0)
            return InferenceSession(f"/dev/fd/{file.fileno()}", options, providers=["CPUExecutionProvider"])

    def __call__(self, arrays: dict[str, np.ndarray]) -> Floats:
        output: Floats = self._session.run(None, arrays)[0]
        return output

    @property
    def last_width(self) -> int:
        """The size of the last axis of its last argument."""
        return int(self._session.get_inputs()[-1].shape[-1])


@dataclass(frozen=True)
class Networks:
    """KP-PCR alone. `code_encoder` is None where training saw too little code to learn from."""

    reader: RequestReader
    network: Onnx
    code_encoder: Onnx | None

    def scores(self, readings: Sequence[ParsedRequest]) -> NetworkScores:
        """As logits."""
        prompts = (self.reader.prompt(reading, self._code_prefix(reading)) for reading in readings)
        rows = np.concatenate(
            [self.network(prompt_arrays([each], self.network.last_width)) for each in prompts]
        )
        return NetworkScores(rows[:, :-1], rows[:, -1])

    def _code_prefix(self, reading: ParsedRequest) -> Floats | None:
        if self.code_encoder is None or (code := self.reader.code_input(reading)) is None:
            return None
        prefix: Floats = code.pooling @ self.code_encoder(code_arrays(code))[0]
        return prefix


@dataclass(frozen=True)
class Predictor:
    manifest: LabelManifest
    networks: Networks
    lexicon: Lexicon
    plain: Plain
    weights: Weights

    def forecast(self, request: LabelRequest) -> Forecast | None:
        """None where nothing in the request was seen in training."""
        reading = self.networks.reader.read(request)
        if not self.lexicon.knows(reading):
            return None
        blended, off = self.blend([reading], self.networks.scores([reading])), self.manifest.off
        ranked = sorted(zip(self.manifest.tags, blended.tags[0].tolist(), strict=True), key=lambda t: -t[1])
        return Forecast(
            tags=() if "tags" in off else tuple(ranked),
            necessity=None if "necessity" in off else float(blended.necessity[0]),
        )

    def blend(self, readings: Sequence[ParsedRequest], network: NetworkScores) -> NetworkScores:
        opinions = signals(readings, network, self.manifest.tags, self.lexicon, self.plain)
        return probabilities(opinions, self.weights)


def read_predictor(path: Path) -> Predictor:
    with open_bundle(path) as archive:
        return Predictor(
            manifest=read_manifest(path),
            networks=Networks(
                msgspec.json.decode(archive["reader"].tobytes(), type=RequestReader),
                Onnx(partial(_read_file, path, "network")),
                Onnx(partial(_read_file, path, "code_encoder")) if "code_encoder" in archive.files else None,
            ),
            lexicon=msgspec.json.decode(archive["lexicon"].tobytes(), type=Lexicon),
            plain=Plain(archive["plain.tags"], archive["plain.necessity"], archive["plain.facts"]),
            weights=Weights(archive["weights.tags"], archive["weights.necessity"]),
        )


def _read_file(bundle: Path, name: str) -> memoryview:
    with open_bundle(bundle) as archive:
        return archive[name].data
