"""Has TensorFlow write the models on which the C++, C and command-line interfaces are tested."""

import shutil
from pathlib import Path

import tensorflow.compat.v1 as tf

FOLDER = Path(__file__).resolve().parents[1] / "fixtures/interfaces"


def write_graph(name, build):
    with tf.Graph().as_default() as graph:
        build()
    (FOLDER / name).write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))


def contracts():
    x = tf.placeholder(tf.float32, [None, 2], "x")
    two, one = tf.constant(2.0, name="doubled/y"), tf.constant(1.0, name="y/y")
    tf.add(tf.multiply(x, two, "doubled"), one, "y")
    tf.identity(x, "same")
    tf.constant([1.0, 2.0, 3.0], name="constant")
    tf.identity(tf.placeholder(tf.string, name="text"), "echo")
    n = tf.placeholder(tf.int32, name="n")
    tf.floordiv(6, n, "quotient")
    tf.gather([1.0, 2.0], n, name="gathered")
    tf.fill(tf.stack([n, n]), 1.0, "square")
    tf.raw_ops.Switch(data=x, pred=True, name="branch")
    # Stays odd, so it ends only if it starts even.
    tf.identity(tf.while_loop(lambda i: tf.not_equal(i, 0), lambda i: i + 2, [n]), "loop")
    tf.write_file("written_by_model.txt", "text", "write")


def training():
    rows = tf.data.Dataset.from_tensors((tf.ones([1, 4]), tf.ones([1, 2])))
    images, labels = tf.data.make_initializable_iterator(rows).get_next("batch")
    keep = tf.placeholder(tf.float32, name="keep")
    hidden = tf.nn.relu(tf.matmul(images, tf.Variable(tf.ones([4, 3])))) * keep
    scores = tf.add(
        tf.matmul(hidden, tf.Variable(tf.ones([3, 2]))), tf.Variable([0.0, 1.0]), "scores"
    )
    loss = tf.reduce_mean(tf.square(scores - labels))
    tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    tf.summary.scalar("loss", loss)
    tf.summary.histogram("scores", scores)
    tf.global_variables_initializer()
    tf.train.Saver()


def saved_model():
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 3], "x_in")
        weights = tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], name="weights")
        y = tf.add(tf.matmul(x, weights, name="product"), 0.5, "y_out")
        a = tf.placeholder(tf.int64, [None], "a_in")
        b = tf.placeholder(tf.int64, [None], "b_in")
        count = tf.Variable(0, name="count")
        tf.group(count.assign_add(1), name="increment")
        tf.identity(count, "counted")
        session.run(tf.global_variables_initializer())

        signature = tf.saved_model.predict_signature_def
        builder = tf.saved_model.Builder(str(FOLDER / "saved_model"))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {
                "serving_default": signature({"x": x}, {"y": y}),
                "pair": signature({"a": a, "b": b}, {"sum": a + b, "difference": a - b}),
            },
        )
        builder.save()


if __name__ == "__main__":
    tf.disable_v2_behavior()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_graph("contracts.pb", contracts)
    write_graph("training.pb", training)
    saved_model()
