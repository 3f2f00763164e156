"""How the files in tests/ops declare cases. docs/testing.md has examples."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tools.oracle.arrays import Random, to_array
from tools.oracle.execute import execute
from tools.oracle.fixture import Outcome, Run, record, run_records
from tools.oracle.raw_op import Unsupported, raw_op

v1 = tf.compat.v1


@dataclass
class Options:
    """What every kind of case takes as keywords."""

    # In place of the dtype's default.
    rtol: float | None = None
    atol: float | None = None
    # Compare only dtypes and shapes, as for unseeded random ops.
    shapes_only: bool = False
    # Rillet must say UNIMPLEMENTED, since its answer could not be TensorFlow's.
    refused: bool = False
    # Written to the empty folder in which the case runs.
    files: Mapping[str, bytes] = field(default_factory=dict)


class Script:
    """The runs of one session, in order. They take place when its `with` block ends."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        # What TensorFlow runs in their place, if anything.
        self.references: list[Run] = []

    def input(self, dtype: Any = np.float32, shape: Sequence[int | None] | None = None) -> Any:
        return v1.placeholder(tf.as_dtype(dtype), shape)

    def run(self, fetches: Any, feeds: Mapping[Any, Any] | None = None) -> None:
        """`fetches` is any nest of tensors, sparse and ragged too; operations are targets."""
        items = [
            tf.convert_to_tensor(x) if isinstance(x, tf.Variable) else x
            for x in tf.nest.flatten(fetches)
        ]
        items = tf.nest.flatten(items, expand_composites=True)
        arrays = {
            tensor.name: to_array(value, tensor.dtype.as_numpy_dtype)
            for tensor, value in (feeds or {}).items()
        }
        tensors = [item.name for item in items if not isinstance(item, tf.Operation)]
        targets = [item.name for item in items if isinstance(item, tf.Operation)]
        self.runs.append(Run(arrays, tensors, targets))

    def initialize(self) -> None:
        """Runs the initializers of the variables and tables made so far, if there are any."""
        steps = [variable.initializer for variable in v1.global_variables() + v1.local_variables()]
        if steps := steps + v1.get_collection(v1.GraphKeys.TABLE_INITIALIZERS):
            self.run(steps)


class Cases(Random):
    """Given to each function marked with @cases. Each call of op, graph or session is one case."""

    def __init__(self, name: str, rng: np.random.Generator, admit: Callable[[str], bool]) -> None:
        """`admit` hears each case's name before TensorFlow runs it, and may veto it."""
        super().__init__(rng)
        self.records: list[bytes] = []
        self.answered = 0
        self.errors: list[str] = []
        self.dropped: list[str] = []
        self._name = name
        self._admit = admit
        self._count = 0

    def op(
        self,
        name: str,
        /,
        *inputs: Any,
        outputs: Sequence[int] | None = None,
        reference: Callable[..., Any] | None = None,
        **attrs: Any,
    ) -> None:
        """One raw op. Type and count attributes follow from the inputs.

        `outputs` picks those to compare. `reference` builds the expected outputs from the input
        tensors, for what TensorFlow's own kernel refuses on a CPU.
        """
        options = Options(**{key: attrs.pop(key) for key in vars(Options()) if key in attrs})
        with self._next_case() as label:
            graph_def, run = raw_op(name, inputs, attrs)
            if outputs is not None:
                run.fetches = [run.fetches[index] for index in outputs]
            with tf.Graph().as_default() as graph:
                if reference is not None:
                    tensors = [tf.constant(array) for array in run.feeds.values()]
                    results = [result.name for result in tf.nest.flatten(reference(*tensors))]
                    run.fetches = run.fetches[: len(results)]
                    answers = self._execute(label, graph, [Run({}, results, [])], options)
                else:
                    try:
                        tf.graph_util.import_graph_def(graph_def, name="")
                    except ValueError as error:
                        answers = [Outcome([], tf.errors.INVALID_ARGUMENT, str(error))], True
                    else:
                        answers = self._execute(label, graph, [run], options)
            self._record(label, graph_def, [run], *answers, options)

    def graph(
        self,
        build: Callable[..., Any],
        *inputs: Any,
        static: bool = False,
        reference: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        """One run of what `build` makes from a placeholder for each input.

        The placeholders have no shape unless `static`. `reference` builds the expected outputs.
        """
        arrays = [to_array(value) for value in inputs]
        with self.session(**options) as script:
            tensors = [script.input(x.dtype, x.shape if static else None) for x in arrays]
            results = build(*tensors)
            script.initialize()
            feeds = dict(zip(tensors, arrays, strict=True))
            if reference is not None:
                script.run(reference(*tensors), feeds)
                script.references, script.runs = script.runs, script.runs[:-1]
            script.run(results, feeds)

    @contextlib.contextmanager
    def session(self, *, v1_control_flow: bool = False, **keywords: Any) -> Iterator[Script]:
        """Makes a new graph the default one, and gives a script for its runs."""
        options = Options(**keywords)
        script = Script()
        (v1.disable_control_flow_v2 if v1_control_flow else v1.enable_control_flow_v2)()
        with tf.Graph().as_default() as graph:
            yield script
        v1.enable_control_flow_v2()
        if not script.runs:
            raise ValueError("a session needs at least one run")
        with self._next_case() as label:
            graph_def = graph.as_graph_def()
            graph_def.ClearField("debug_info")
            graph_def.library.function.sort(key=lambda function: function.signature.name)
            answers = self._execute(label, graph, script.references or script.runs, options)
            self._record(label, graph_def, script.runs, *answers, options)

    @contextlib.contextmanager
    def _next_case(self) -> Iterator[str]:
        label = f"{self._name}/{self._count}"
        self._count += 1
        try:
            yield label
        except Unsupported as reason:
            self.dropped.append(f"{label}: {reason}")

    def _execute(
        self, label: str, graph: Any, runs: Sequence[Run], options: Options
    ) -> tuple[list[Outcome], bool]:
        if not self._admit(label):
            raise Unsupported("it crashes TensorFlow")
        return execute(graph, runs, options.files, keep_values=not options.shapes_only)

    def _record(
        self,
        label: str,
        graph_def: Any,
        runs: Sequence[Run],
        outcomes: Sequence[Outcome],
        repeats: bool,
        options: Options,
    ) -> None:
        if options.refused:
            refusal = Outcome(error=tf.errors.UNIMPLEMENTED, message="refused")
            outcomes, repeats = [*outcomes[:-1], refusal], False
        self.records.append(record("case", label, graph_def.SerializeToString(deterministic=True)))
        for key, value in [("rtol", options.rtol), ("atol", options.atol)]:
            self.records += [] if value is None else [record(key, float(value))]
        for key, holds in [("shapes_only", options.shapes_only), ("repeats", repeats)]:
            self.records += [record(key)] if holds else []
        self.records += [record("file", name, content) for name, content in options.files.items()]
        for run, outcome in zip(runs, outcomes, strict=True):
            self.records += run_records(run, outcome)
        if messages := [outcome.message for outcome in outcomes if outcome.error]:
            self.errors.append(f"{label}: {' | '.join(messages)}")
        else:
            self.answered += 1


@dataclass(frozen=True)
class CaseFunction:
    declare: Callable[[Cases], None]


def cases(function: Callable[[Cases], None]) -> CaseFunction:
    """Marks a function that declares cases."""
    return CaseFunction(function)
