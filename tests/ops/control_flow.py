"""Loops and branches in both of TensorFlow's forms, raw v1 frames, refs and function calls."""

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.framework import function

from tools.oracle.cases import cases, v1

raw = tf.raw_ops


def in_both_forms(t, build, *inputs):
    for v1_control_flow in (False, True):
        t.graph(build, *inputs, v1_control_flow=v1_control_flow)


@cases
def branches(t):
    def simple(x, p):
        return tf.cond(p, lambda: (x * 2, tf.constant(1)), lambda: (x[:1] - 1, tf.constant(2)))

    def nested(x, p):
        return tf.cond(
            p, lambda: tf.cond(tf.reduce_sum(x) > 0, lambda: x + 1, lambda: -x), lambda: x
        )

    def failure_not_taken(x, p):
        return tf.cond(p, lambda: tf.reshape(x, [7]), lambda: x)

    for build in (simple, nested, failure_not_taken):
        for p in (False, True):
            in_both_forms(t, build, t.array([3]), p)
    for index in (-1, 0, 1, 2, 9):
        branches = lambda x: [lambda: x, lambda: x * x, lambda: x + 5]
        in_both_forms(t, lambda x, i: tf.switch_case(i, branches(x)), t.array([2]), index)
    for condition in (0, 3, 0.0, "", "text", np.zeros([0], np.float32), [0]):
        t.graph(if_on_anything, condition, t.array([2]))


def if_on_anything(condition, x):
    spec = tf.TensorSpec(None)
    then = tf.function(lambda y: y + 1).get_concrete_function(spec)
    otherwise = tf.function(lambda y: y - 1).get_concrete_function(spec)
    return raw.If(
        cond=condition, input=[x], Tout=[tf.float32], then_branch=then, else_branch=otherwise
    )


@cases
def loops(t):
    def counted(x, n):
        return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * 0.5 + x), (0, x))

    def swapping(x, n):
        body = lambda i, a, b, same: (i + 1, b, a + same, same)
        return tf.while_loop(lambda i, *_: i < n, body, (0, x, x * 2, x))

    def growing(x, n):
        return tf.while_loop(
            lambda i, y: i < n,
            lambda i, y: (i + 1, tf.concat([y, tf.cast(tf.shape(y), tf.float32)], 0)),
            (0, x),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape(None)),
        )

    def nested(x, n):
        def outer(i, y):
            return i + 1, tf.while_loop(lambda j, z: j < i, lambda j, z: (j + 1, z + x), (0, y))[1]

        return tf.while_loop(lambda i, y: i < n, outer, (0, x))

    def branching(x, n):
        body = lambda i, y: (i + 1, tf.cond(i % 2 < 1, lambda: y + x, lambda: y * 2))
        return tf.while_loop(lambda i, y: i < n, body, (0, x))

    def inside_branch(x, n):
        return tf.cond(n > 2, lambda: counted(x, n)[1], lambda: -x)

    def constant_result(x, n):
        return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, tf.ones([3])), (0, x))

    def calling(x, n):
        step = tf.function(lambda y: (y + 1, tf.constant(1)))

        def body(i, y):
            z, one = step(y)
            return i + one, z

        return tf.while_loop(lambda i, y: i < n, body, (0, x))

    def scanning(x, n):
        return tf.scan(lambda total, row: total * 0.5 + row, tf.tile(x[None], [n + 1, 1]))

    def differentiated(x, n):
        y = tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, tf.tanh(y) * x), (0, x))[1]
        return tf.gradients(y, x)

    builds = [counted, swapping, growing, nested, branching, inside_branch, constant_result]
    for build in [*builds, calling, scanning, differentiated]:
        for n in (0, 4):
            in_both_forms(t, build, t.array([3]), n)


@cases
def effects_in_loops(t):
    for v1_control_flow in (False, True):
        for resource in (False, True) if v1_control_flow else (True,):
            with t.session(v1_control_flow=v1_control_flow) as s:
                n = s.input(np.int32)
                tests, passes, weight = (v1.Variable(x, use_resource=resource) for x in (0, 0, 3))

                def condition(i, tests=tests, n=n):
                    with tf.control_dependencies([v1.assign_add(tests, tf.ones_like(i))]):
                        return tf.identity(i) < n

                def body(i, passes=passes, weight=weight):
                    with tf.control_dependencies([v1.assign_add(passes, i * weight)]):
                        return tf.identity(i) + 1

                loop = tf.while_loop(condition, body, [0], parallel_iterations=1)
                s.initialize()
                for count in (3, 0, 2):
                    s.run(loop, {n: count})
                    s.run([tests, passes])
                    s.run(v1.assign_add(weight, 1))


@cases
def deadness(t):
    def crosses_control_edges(x, p):
        off, on = raw.Switch(data=x, pred=p)
        with tf.control_dependencies([tf.identity(on)]):
            one = tf.constant(1.0)
        return raw.Merge(inputs=[one, off])

    def fetched(x, p):
        return raw.Switch(data=x, pred=p)[1] + 1

    def merge_of_dead_inputs(x, p):
        off, on = raw.Switch(data=x, pred=p)
        inner = raw.Merge(inputs=[on + 1, raw.Switch(data=on, pred=p)[0]])[0]
        return raw.Merge(inputs=[inner, off])

    def trigger_is_never_dead(x, p):
        with tf.control_dependencies([tf.identity(raw.Switch(data=x, pred=p)[1])]):
            trigger = raw.ControlTrigger()
        with tf.control_dependencies([trigger]):
            return x + 1

    def shape_of_dead_value(x, p):
        off, on = raw.Switch(data=x, pred=p)
        return raw.Merge(inputs=[tf.shape(on), tf.shape(off) * 2])

    builds = [crosses_control_edges, fetched, merge_of_dead_inputs, trigger_is_never_dead]
    for build in [*builds, shape_of_dead_value]:
        for p in (False, True):
            t.graph(build, t.array([2]), p, v1_control_flow=True)


@cases
def effects_before_a_branch_run_though_it_is_not_taken(t):
    def as_input(effect, p):
        return tf.cond(p, lambda: effect + 1, lambda: 0)

    def as_control(effect, p):
        def taken():
            with tf.control_dependencies([effect]):
                return tf.constant(1)

        return tf.cond(p, taken, lambda: 0)

    def grouped(effect, p):
        return tf.group(effect, tf.identity(raw.Switch(data=p, pred=p)[1]))

    for build in (as_input, as_control, grouped):
        with t.session(v1_control_flow=True) as s:
            p = s.input(np.bool_)
            count = v1.Variable(0)
            result = build(count.assign_add(1), p)
            s.initialize()
            s.run(result, {p: False})
            s.run(count)

    def checked(x, p):
        y = tf.debugging.check_numerics(x, "")
        return tf.cond(p, lambda: y, lambda: 0.0)

    t.graph(checked, np.float32("nan"), False, v1_control_flow=True)


@cases
def frame_without_a_loop_condition(t):
    """A dead NextIteration ends the loop, and constant Enters reach every iteration."""

    def build(x, limit):
        start = raw.Enter(data=x, frame_name="f")
        bound = raw.Enter(data=limit, frame_name="f", is_constant=True)
        merged = raw.Merge(inputs=[start, start])[0]
        done, going = raw.Switch(data=merged, pred=merged < bound)
        merged.op._update_input(1, raw.NextIteration(data=going + going))
        return raw.Exit(data=done)

    for limit in (0, 100):
        t.graph(build, 3, limit, v1_control_flow=True)


@cases
def refs_are_read_by_their_consumers(t):
    with t.session(v1_control_flow=True) as s:
        step = s.input(np.float32)
        p = s.input(np.bool_)
        variable = v1.Variable(t.array([2]), use_resource=False)
        with tf.control_dependencies([v1.assign_add(variable, step)]):
            after = variable * 1.0
        maybe = tf.cond(p, lambda: v1.assign(variable, step) * 1.0, lambda: variable + 1)
        s.run(variable)
        s.initialize()
        s.run(after, {step: t.array([2])})
        for taken in (False, True, False):
            s.run(maybe, {step: t.array([2]), p: taken})
            s.run(variable * 2)
        s.run(variable * 2, {variable: t.array([2])})


@cases
def folded_weights_never_go_stale(t):
    with t.session() as s:
        x, value = s.input(), s.input()
        weights = tf.Variable(t.array([4, 3]))
        y = tf.nn.relu(tf.matmul(x, weights * 2) + 1)
        assign = weights.assign(value, read_value=False)
        s.initialize()
        for batch in (1, 2, 1, 1, 3):
            s.run(y, {x: t.array([batch, 4])})
            s.run(assign, {value: t.array([4, 3])})


@cases
def calls(t):
    inner = tf.function(lambda a, b: (a * b, a, tf.constant(7)))
    outer = tf.function(lambda a: inner(a, inner(a, a)[0]))
    t.graph(outer, t.array([3]))
    t.graph(lambda x: tf.function(lambda a: tf.math.top_k(a, 2)[::-1])(x), t.array([4]))
    with t.session() as s:
        x = s.input()
        total = tf.Variable(1.0)

        @tf.function
        def update(step):
            before = total.read_value()
            total.assign_add(step)
            total.assign(total * 2)
            return before

        result = update(x)
        s.initialize()
        s.run(result, {x: 2.0})
        s.run(result.op, {x: 3.0})
        s.run(total)


@cases
def writes_through_a_wrapped_handle(t):
    with t.session() as s:
        p = s.input(np.bool_)
        variable = tf.Variable(1.0)
        wrapped = raw.OptionalFromValue(components=[variable.handle])
        passed = raw.Switch(data=wrapped, pred=p)[1]
        [handle] = raw.OptionalGetValue(
            optional=passed, output_types=[tf.resource], output_shapes=[[]]
        )
        with tf.control_dependencies([raw.AssignAddVariableOp(resource=handle, value=2.0)]):
            after = variable.read_value()
        s.initialize()
        for _ in range(2):
            s.run(after, {p: True})


@cases
def effects_of_old_style_functions(t):
    """These do not list their effects, and may have some that no output waits for."""
    with t.session() as s:
        x = s.input()
        total = tf.Variable(1.0)

        @function.Defun(tf.resource, tf.float32)
        def bump(handle, step):
            raw.AssignAddVariableOp(resource=handle, value=step)
            return step * 2

        result = bump(total.handle, x)
        s.initialize()
        s.run(result, {x: 3.0})
        s.run(total)


@cases
def unlisted_effects(t):
    """They run wherever TensorFlow calls a function, and not where it inlines one."""

    def define(finish):
        @function.Defun(tf.resource, tf.float32)
        def note(table, x):
            size = raw.LookupTableSizeV2(table_handle=table)
            raw.LookupTableInsertV2(table_handle=table, keys=size, values=x)
            return finish(table, x)

        note.add_to_graph(v1.get_default_graph())
        return note

    def choose(table, x):
        f = define(lambda table, x: x + 1)
        return raw.If(cond=x < 1, input=[table, x], Tout=[x.dtype], then_branch=f, else_branch=f)[0]

    def select(table, x):
        branches = [define(lambda table, x: x + 1)]
        return raw.Case(branch_index=0, input=[table, x], Tout=[x.dtype], branches=branches)[0]

    def repeat(table, x):
        going = function.Defun(tf.resource, tf.float32)(lambda table, x: x < 1)
        return raw.While(input=[table, x], cond=going, body=define(lambda h, x: (h, x + 1)))[1]

    def inlined(y):
        y.op._set_attr("_lower_using_switch_merge", AttrValue(b=True))
        return y

    def within_a_function(table, x):
        @function.Defun(tf.resource, tf.float32)
        def outer(table, x):
            choose(table, x)
            return x + 1

        return outer(table, x)

    for call in [
        lambda table, x: define(lambda table, x: x + 1)(table, x),
        choose,
        select,
        repeat,
        within_a_function,
        lambda table, x: inlined(choose(table, x)),
        lambda table, x: inlined(repeat(table, x)),
    ]:
        with t.session() as s:
            x = s.input(shape=[])
            table = raw.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float32)
            s.run(call(table, x), {x: 0.5})
            s.run(raw.LookupTableSizeV2(table_handle=table))


@cases
def unlisted_effects_under_v1_control_flow(t):
    def note(table, x):
        size = raw.LookupTableSizeV2(table_handle=table)
        with tf.control_dependencies(
            [raw.LookupTableInsertV2(table_handle=table, keys=size, values=x)]
        ):
            return tf.identity(x)

    def branch(table, x):
        return tf.cond(x < 1, lambda: note(table, x), lambda: x * 2)

    def loop(table, x):
        return tf.while_loop(lambda y: y < 3, lambda y: [branch(table, y) + 1], [x])[0]

    def nested(table, x):
        return tf.while_loop(lambda y: y < 9, lambda y: [y + loop(table, y / 8)], [x])[0]

    def unused(table, x):
        loop(table, x)
        return x + 1

    def mapped(table, x):
        pair = tf.stack([x, x * 2])
        return tf.reduce_sum(tf.map_fn(lambda y: note(table, y) + 1, pair, parallel_iterations=1))

    def as_branch(f, table, x):
        f.add_to_graph(v1.get_default_graph())
        return raw.If(cond=x < 1, input=[table, x], Tout=[x.dtype], then_branch=f, else_branch=f)[0]

    for body in [branch, loop, nested, unused, mapped]:
        for call in [lambda f, table, x: f(table, x), as_branch]:
            with t.session(v1_control_flow=True) as s:
                x = s.input(shape=[])
                table = raw.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float32)
                result = call(function.Defun(tf.resource, tf.float32)(body), table, x)
                for value in [0.5, 1.5]:
                    s.run(result, {x: value})
                    s.run(raw.LookupTableSizeV2(table_handle=table))


@cases
def anonymous_variables_are_new_each_time(t):
    def use(x):
        name = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
        handle = raw.VarHandleOp(dtype=tf.float32, shape=[], shared_name=name)
        with tf.control_dependencies([x]):
            was_set = raw.VarIsInitializedOp(resource=handle)
        with tf.control_dependencies([was_set]):
            assign = raw.AssignVariableOp(resource=handle, value=x)
        with tf.control_dependencies([assign]):
            return raw.ReadVariableOp(resource=handle, dtype=x.dtype) + tf.cast(was_set, x.dtype)

    in_both_forms(t, lambda x: use(use(x)), 2.0)
    in_both_forms(
        t, lambda x: tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, use(y)), (0, x)), 2.0
    )
