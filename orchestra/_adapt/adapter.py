"""One model on its way to a target: rewritten once, and then converted by each recipe that is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from orchestra._adapt import sizes
from orchestra._adapt.calibration import Calibration
from orchestra._adapt.parts import divide, in_batches
from orchestra._adapt.recipes import Recipes, name_nodes, recipes
from orchestra._adapt.rewrites.fills import bound_fills
from orchestra._adapt.rewrites.folding import fold_constants
from orchestra._adapt.rewrites.narrowing import narrow_float64
from orchestra._adapt.rewrites.opset import raise_opset
from orchestra._adapt.rewrites.shapes import fix_shapes
from orchestra._adapt.rewriting import Feed, Rewriter
from orchestra._adapt.scoring import ConversionScorer
from orchestra._base.findings import FindingsError, refusal
from orchestra._config.schema import SessionConfig
from orchestra._data.convert import to_numpy
from orchestra._data.exporter import Exporter
from orchestra._data.samples import Samples, open_samples
from orchestra._graph.model import Model, read_model
from orchestra._inputs.plan import plan_inputs
from orchestra._inputs.sample_feeds import SampleFeeds
from orchestra._inputs.values import make_feed
from orchestra._models.companions import SAMPLE_FILES
from orchestra._protocol.adapting import Rewritten
from orchestra._result.adaptation import Adaptation, RecipeResult
from orchestra._runtime.values import error_text
from orchestra.plugin import Finding, ModelFormats

_MOST_BYTES = 1_900_000_000  # The conversion is one protobuf file, which holds 2 GB.
_CHECKED_FEEDS = 4
_FILLS = (-100.0, -1000.0)  # The second is for a model whose scores span more than the first.


class Adapter:
    def __init__(
        self,
        original: Model,
        config: SessionConfig,
        formats: ModelFormats | None,
        folder: Path,
        on_phase: Callable[[str], object],
    ) -> None:
        self._size_bytes = sum(file.stat().st_size for file in original.files)
        _check_model(original, config, self._size_bytes)
        self._original, self._config, self._on_phase = original, config, on_phase
        self._formats = formats or ModelFormats()
        self._rewriter = Rewriter(original, folder / "rewritten.onnx", config.custom_ops)
        self._recipes: Recipes = {}
        if formats is None:
            message = (
                "its plugin does not say what the device takes, so uint8, fp16 and free shapes are tried"
            )
            assumed = Finding(code="formats_assumed", severity="warning", key="provider", message=message)
            self._rewriter.findings.append(assumed)

    def rewrite(self, seed: int) -> Rewritten:
        self._on_phase("rewriting the model")
        rewriter, formats = self._rewriter, self._formats
        rewriter.apply("fixing the shapes", partial(fix_shapes, shapes=self._shapes()))
        rewriter.check_on(self._checked_feeds(seed))
        rewriter.apply("raising the opset", partial(raise_opset, opset=formats.opset))
        if self._config.data and not formats.takes_float64:
            rewriter.apply("narrowing float64", narrow_float64)
        folding = partial(fold_constants, folder=rewriter.path.parent, custom_ops=self._config.custom_ops)
        rewriter.apply("folding constants", folding)
        for bound in _FILLS if self._config.data else ():
            rewriter.apply(f"a mask's fill of {bound:g}", partial(bound_fills, bound=bound))
        rewriter.apply("naming the nodes", name_nodes)

        adaptation = Adaptation(original_bytes=self._size_bytes, rewrites=rewriter.done)
        model, config, samples = self._as_rewritten()
        used = self._prepare_recipes(model, config, samples, adaptation, seed) if samples else []
        exporter = Exporter(self._original, self._config)
        return Rewritten(
            path=str(rewriter.path),
            adaptation=adaptation,
            recipes=tuple(self._recipes),
            free_dims=tuple(config.dims),
            used_samples=tuple(sorted(used)),
            companions={name: str(file) for name in SAMPLE_FILES if (file := exporter.find(name))},
            findings=tuple(rewriter.findings),
        )

    def try_recipe(self, name: str, path: Path) -> RecipeResult:
        result = RecipeResult(name=name)
        try:
            self._on_phase(f"converting to {name}")
            onnx.save(self._recipes[name](), path)
            result.size_bytes = path.stat().st_size
            self._on_phase(f"scoring {name}")
            result.metric, result.accuracy = self._scorer.score(read_model(path))
        except (FindingsError, OSError):
            raise
        except Exception as error:  # Those of the quantiser and the runtime share no narrower base.
            result.problem = f"cannot be made: {error_text(error)}"
        return result

    def _shapes(self) -> Mapping[str, Sequence[int | None]]:
        original, config = self._original, self._config
        if not self._formats.fixed_shapes:
            return sizes.asked_shapes(original, config)
        sizes.check_one_shape(config)
        if (samples := open_samples(original, config)) is None:
            return sizes.largest_shapes(
                [_shapes_of(make_feed(original, plan_inputs(original, config), 0, 0))]
            )
        if all(tensor.static for tensor in original.info.inputs):
            return {}
        feeds = SampleFeeds(original, config, samples)
        # Pictures are resized alike, and are slow to decode.
        indices = samples.spread(_CHECKED_FEEDS) if samples.kind == "pictures" else range(len(samples))
        return sizes.largest_shapes(_shapes_of(feeds(index)) for index in indices)

    def _as_rewritten(self) -> tuple[Model, SessionConfig, Samples | None]:
        """Give the model as it is so far, with a config and samples that fit it."""
        model, config = read_model(self._rewriter.path), self._config
        free = {dim for tensor in model.info.inputs for dim in tensor.shape or ()}
        changes = {
            "model": model.info.path,
            "dims": {name: size for name, size in config.dims.items() if name in free},
            "verify": config.checks.model_copy(update={"against": config.model}),
        }
        config = config.model_copy(update=changes)
        return model, config, open_samples(model, config)

    def _checked_feeds(self, seed: int) -> list[Feed]:
        model, config, samples = self._as_rewritten()
        if samples is None:
            plan = plan_inputs(model, config)
            return [make_feed(model, plan, 0, seed + each) for each in range(_CHECKED_FEEDS)]
        feeds = SampleFeeds(model, config, samples)
        return [feeds(index) for index in divide(len(samples), seed).calibrating[:_CHECKED_FEEDS]]

    def _prepare_recipes(
        self, model: Model, config: SessionConfig, samples: Samples, adaptation: Adaptation, seed: int
    ) -> list[str]:
        """Give the names of the samples that they use."""
        parts, feeds = divide(len(samples), seed), SampleFeeds(model, config, samples)
        adaptation.calibrating, adaptation.choosing = len(parts.calibrating), len(parts.choosing)
        adaptation.judging = parts.judging

        def calibrating() -> Iterator[Mapping[str, Any]]:
            for batch in in_batches(parts.calibrating, samples.batch):
                yield {name: to_numpy(value) for name, value in feeds(*batch).items()}

        path = self._rewriter.path
        self._scorer = ConversionScorer(self._original, model, config, samples, parts.choosing)
        self._recipes = recipes(onnx.load(path), Calibration(path, calibrating), self._formats)
        return [samples[index].name for index in (*parts.calibrating, *parts.choosing)]


def _shapes_of(feed: Feed) -> sizes.Shapes:
    arrays = {name: to_numpy(value) for name, value in feed.items()}
    return {name: array.shape for name, array in arrays.items() if isinstance(array, np.ndarray)}


def _check_model(model: Model, config: SessionConfig, size_bytes: int) -> None:
    hint = "Give the fp32 .onnx file that it was made from."
    if model.proto is None or model.info.contexts:
        message = "is compiled, so it cannot be rewritten"
    elif config.data and model.precision != "fp32":
        message = f"is {model.precision} already"
    elif size_bytes > _MOST_BYTES:
        message, hint = "is over 1.9 GB, which is the limit of adapt", "Adapt its parts one by one."
    else:
        return
    raise refusal("not_adaptable", message, key="model", hint=hint)
