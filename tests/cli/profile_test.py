"""Drives `rillet profile`."""

import html.parser
import unittest

from cli_test import Case, node, strict_json

FLOAT, INT = "type: DT_FLOAT", "type: DT_INT32"


def dims(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def placeholder(name, *shape):
    return node(name, "Placeholder", dtype=FLOAT, shape=f"shape {{ {dims(shape)} }}")


def constant(name, value, *shape, after=()):
    dtype, field = (INT, "int_val") if isinstance(value, int) else (FLOAT, "float_val")
    tensor = f"tensor {{ d{dtype} tensor_shape {{ {dims(shape)} }} {field}: {value} }}"
    return node(name, "Const", *after, dtype=dtype, value=tensor)


def products(first, second):
    """Two products, so that the first one's result is in the arena."""
    graph = placeholder("x", 2, 3) + constant("v", 0.5, 3, 5) + constant("w", 0.5, 5, 7)
    return (
        graph
        + node(first, "MatMul", "x", "v", T=FLOAT)
        + node(second, "MatMul", first, "w", T=FLOAT)
    )


def loop(name, passes, width):
    """Multiplies "x" by a matrix, `passes` times, as tf.while_loop writes it."""
    graph = constant(f"{name}/zero", 0)
    for key, dtype, start in [("i", INT, f"{name}/zero"), ("y", FLOAT, "x")]:
        at = f"{name}/{key}"
        graph += node(f"{at}/enter", "Enter", start, T=dtype, frame_name=f's: "{name}"')
        graph += node(f"{at}/merge", "Merge", f"{at}/enter", f"{at}/next", T=dtype, N="i: 2")
        graph += node(f"{at}/switch", "Switch", f"{at}/merge", f"{name}/go", T=dtype)
        graph += node(at, "Identity", f"{at}/switch:1", T=dtype)
        graph += node(f"{at}/next", "NextIteration", f"{at}/step", T=dtype)
    graph += constant(f"{name}/end", passes, after=[f"^{name}/i/merge"])
    graph += node(f"{name}/less", "Less", f"{name}/i/merge", f"{name}/end", T=INT)
    graph += node(f"{name}/go", "LoopCond", f"{name}/less")
    graph += constant(f"{name}/one", 1, after=[f"^{name}/i"])
    graph += node(f"{name}/i/step", "AddV2", f"{name}/i", f"{name}/one", T=INT)
    graph += constant(f"{name}/w", 1 / width, width, width, after=[f"^{name}/i"])
    graph += node(f"{name}/y/step", "MatMul", f"{name}/y", f"{name}/w", T=FLOAT)
    return graph + node(f"{name}/out", "Exit", f"{name}/y/switch", T=FLOAT)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())


class Profile(Case):
    def steps(self, graph, *words):
        report = self.parsed("profile", self.write("g.pbtxt", graph), "--runs", "3", *words)
        self.assertEqual(report["runs"], 3)
        for figure in ["calls", "ms", "multiply_adds", "bytes"]:
            by_op, by_step = (sum(row[figure] for row in report[key]) for key in ["ops", "steps"])
            self.assertAlmostEqual(by_op, by_step)
        return {step["name"]: step for step in report["steps"]}

    def events(self):
        return strict_json((self.folder / "t.json").read_text())["traceEvents"]

    def test_counts_the_work_of_products(self):
        steps = self.steps(products("a", "b"))
        self.assertEqual(list(steps), ["a", "b"])
        self.assertEqual([step["calls"] for step in steps.values()], [1, 1])
        self.assertEqual([step["multiply_adds"] for step in steps.values()], [30, 70])
        self.assertEqual([step["bytes"] for step in steps.values()], [4 * 31, 4 * 59])
        self.assertTrue(all(step["kernel"] and step["ms"] > 0 for step in steps.values()))
        text = self.printed("profile", "g.pbtxt", "--runs", "1")
        self.assertRegex(text, rf"124 B +MatMul +{steps['a']['kernel']} +a\n")

    def test_counts_the_bytes_of_packed_weights(self):
        graph = placeholder("x", 1, 64) + constant("w", 0.5, 64, 64)
        steps = self.steps(graph + node("y", "MatMul", "x", "w", T=FLOAT))
        self.assertEqual(steps["y"]["bytes"], 4 * (64 + 64 * 64 + 64))

    def test_counts_the_work_of_convolutions(self):
        graph = placeholder("x", 1, 6, 6, 4) + constant("w", 0.5, 3, 3, 4, 2)
        window = {"strides": "list { i: [1, 1, 1, 1] }", "padding": 's: "VALID"'}
        graph += node("full", "Conv2D", "x", "w", T=FLOAT, **window)
        graph += node("each", "DepthwiseConv2dNative", "x", "w", T=FLOAT, **window)
        steps = self.steps(graph)
        self.assertEqual(steps["full"]["multiply_adds"], (4 * 4 * 2) * (3 * 3 * 4))
        self.assertEqual(steps["each"]["multiply_adds"], (4 * 4 * 8) * (3 * 3))

    def test_leaves_out_the_branch_not_taken(self):
        graph = placeholder("x", 2) + node("p", "Placeholder", dtype="type: DT_BOOL")
        graph += node("switch", "Switch", "x", "p", T=FLOAT)
        graph += node("no", "Sin", "switch", T=FLOAT) + node("yes", "Cos", "switch:1", T=FLOAT)
        graph += node("y", "Merge", "no", "yes", T=FLOAT, N="i: 2")
        for value, taken in [("true", "yes"), ("false", "no")]:
            steps = self.steps(graph, "--fetch", "y:0", "-i", "x=[1, 2]", f"p={value}")
            self.assertEqual({"yes", "no"} & set(steps), {taken})

    def test_sees_inside_loops_that_may_run_side_by_side(self):
        graph = placeholder("x", 1, 256) + loop("a", 500, 256) + loop("b", 400, 256)
        request = ["--fetch=a/out", "--fetch=b/out", f"--input=x={[[1] * 256]}"]
        steps = self.steps(graph, *request, "--threads", "2", "--trace", "t.json")
        events = self.events()
        loops = [event for event in events if event["cat"] == "Loop"]
        for name, passes in [("a/y/step", 500), ("b/y/step", 400)]:
            self.assertGreater(steps[name]["depth"], 0)
            self.assertEqual(steps[name]["calls"], passes)
            self.assertEqual(steps[name]["multiply_adds"], passes * 256 * 256)
            calls = [event for event in events if event["name"] == name]
            self.assertEqual(len(calls), passes)
            around = [
                event
                for event in loops
                if event["tid"] == calls[0]["tid"]
                and event["ts"] <= calls[0]["ts"] <= calls[-1]["ts"] <= event["ts"] + event["dur"]
            ]
            self.assertEqual(len(around), 1)

    def test_says_when_a_trace_is_cut_short(self):
        self.write("g.pbtxt", placeholder("x", 1, 1) + loop("a", 110_000, 1))
        request = ["--fetch=a/out", "--input=x=[[1]]"]
        done = self.call("profile", "g.pbtxt", *request, "--runs=1", "--trace=t.json")
        self.assertIn("the trace leaves out", done.stderr)
        events = self.events()
        self.assertLess(len(events), 200_010)
        self.assertIn("Loop", [event["cat"] for event in events[:10]])

    def test_names_stay_text(self):
        first = "</title></svg><script>alert(1)</script>&lt;"
        second = "\"'><img src=x onerror=alert(1)><!--\\é\x1b[2J"
        model = self.write("<b>.pbtxt", products(first, second))
        self.printed("profile", model, "--runs=1", "--html=p.html", "--trace=t.json")
        self.assertEqual([event["name"] for event in self.events()], [first, second])
        page = Page((self.folder / "p.html").read_text(encoding="utf-8"))
        ours = "html meta style title h1 h2 p table tr th td svg rect"
        self.assertEqual({tag for tag, _ in page.tags}, set(ours.split()))
        for text in [model, first, second.replace("\x1b", r"\x1b"), f"{first}: 64 B"]:
            self.assertIn(text, page.texts)

    def test_draws_buffers_that_do_not_overlap(self):
        graph = placeholder("n0", 1, 16) + constant("w", 0.5, 16, 16)
        graph += "".join(node(f"n{i + 1}", "MatMul", f"n{i}", "w", T=FLOAT) for i in range(5))
        self.steps(graph, "--html", "p.html")
        tags = Page((self.folder / "p.html").read_text()).tags
        boxes = [{key: float(n) for key, n in box.items()} for tag, box in tags if tag == "rect"]
        self.assertGreaterEqual(len(boxes), 4)
        for index, a in enumerate(boxes):
            for b in boxes[:index]:
                overlaps = [
                    min(a[start] + a[size], b[start] + b[size]) - max(a[start], b[start])
                    for start, size in [("x", "width"), ("y", "height")]
                ]
                self.assertLess(min(overlaps), 0.01)

    def test_a_plan_with_no_steps(self):
        self.assertEqual(self.steps(constant("c", 1.5), "--fetch=c", "--html=p.html"), {})

    def test_names_a_file_that_cannot_be_written(self):
        self.write("g.pbtxt", products("a", "b"))
        self.fails(["profile", "g.pbtxt", "--runs=1", "--html=g.pbtxt/p.html"], "g.pbtxt")


if __name__ == "__main__":
    unittest.main()
