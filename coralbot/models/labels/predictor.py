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
from coralbot.models.bundles import open_bundle
from coralbot.models.labels.blend import BlendWeights, NetworkScores, PlainWeights, probabilities, signals
from coralbot.models.labels.inputs import Floats, ParsedRequest, RequestReader, code_arrays, prompt_arrays
from coralbot.models.labels.lexicon import Lexicon
from coralbot.models.labels.manifest import LabelManifest, read_manifest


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

    def scores(self, requests: Sequence[ParsedRequest]) -> NetworkScores:
        """Return the logits of each request."""
        prompts = (self.reader.prompt(parsed, self._code_prefix(parsed)) for parsed in requests)
        width = self.network.last_width
        rows = np.concatenate([self.network(prompt_arrays([prompt], width)) for prompt in prompts])
        return NetworkScores(rows[:, :-1], rows[:, -1])

    def _code_prefix(self, parsed: ParsedRequest) -> Floats | None:
        if self.code_encoder is None or (code := self.reader.code_input(parsed)) is None:
            return None
        prefix: Floats = code.pooling @ self.code_encoder(code_arrays(code))[0]
        return prefix


@dataclass(frozen=True)
class Predictor:
    """A whole label model: the networks, the plain features and the blend of the two."""

    manifest: LabelManifest
    networks: Networks
    lexicon: Lexicon
    plain: PlainWeights
    weights: BlendWeights

    def forecast(self, request: LabelRequest) -> Forecast | None:
        """Return the forecast, or None if nothing in the request was seen in training."""
        parsed = self.networks.reader.read(request)
        if not self.lexicon.knows(parsed):
            return None
        blended, off = self.blend([parsed], self.networks.scores([parsed])), self.manifest.off
        ranked = sorted(zip(self.manifest.tags, blended.tags[0].tolist(), strict=True), key=lambda t: -t[1])
        return Forecast(
            tags=() if "tags" in off else tuple(ranked),
            necessity=None if "necessity" in off else float(blended.necessity[0]),
        )

    def blend(self, requests: Sequence[ParsedRequest], network: NetworkScores) -> NetworkScores:
        stacked = signals(requests, network, self.manifest.tags, self.lexicon, self.plain)
        return probabilities(stacked, self.weights)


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
            plain=PlainWeights(archive["plain.tags"], archive["plain.necessity"], archive["plain.facts"]),
            weights=BlendWeights(archive["weights.tags"], archive["weights.necessity"]),
        )


def _read_file(bundle: Path, name: str) -> memoryview:
    with open_bundle(bundle) as archive:
        return archive[name].data
