"""Writes tests/io/fixtures/control_1 with TensorFlow 1.14, or control_2 with TensorFlow 2.

Each is one graph that holds every case below: in the first as Switch and Merge nodes, in the second
as functions. A case takes `x` and `flag`, and its result is named "out/CASE". expected.npz has
TensorFlow's results as "CASE.0" and "CASE.1" for the two flags, each from restored variables.

    python make_control_fixtures.py [FOLDER [CASE...]]
"""
import gzip
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow

tf = tensorflow.compat.v1
VERSION = int(tensorflow.__version__[0])
X = np.sin(np.arange(12, dtype=np.float32) * 1.7).reshape(4, 3)
CASES = {}


def case(*versions):
    def add(function):
        if VERSION in versions:
            CASES[function.__name__] = function
    return add


def weights(*shape, resource=VERSION == 2):
    values = np.cos(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)
    return tf.Variable(values, use_resource=resource)


def repeat(count, body, value, **options):
    return tf.while_loop(lambda i, v: i < count, lambda i, v: (i + 1, body(i, v)), (0, value),
                         **options)[1]


@case(1, 2)
def shared_branch(x, flag):
    def both():
        trunk = tf.tanh(x)
        return trunk * 2, trunk + 1
    a, b = tf.cond(flag, both, lambda: (x, -x))
    return tf.cond(flag, lambda: a * b, lambda: a - b)


@case(1, 2)
def first_true_case(x, flag):
    return tf.case([(flag, lambda: x + 1), (x[0, 1] > 0, lambda: x * 3)], default=lambda: -x)


@case(1, 2)
def indexed_case(x, flag):
    branches = [lambda: x + 1, lambda: x * 2, lambda: -x]
    index = tf.cast(flag, tf.int32)
    return tf.stack([tf.switch_case(index, branches), tf.switch_case(index * 3 - 1, branches),
                     tf.switch_case(index, branches[:1])])


@case(1, 2)
def guarded_assert(x, flag):
    with tf.control_dependencies([tf.Assert(x[0, 1] > 0, ["x must be positive:", x])]):
        return x + 1


@case(1, 2)
def writes_in_branch(x, flag):
    v = weights(4, 3)
    done = tf.cond(flag, lambda: tf.group(v.assign_add(x)), tf.no_op)
    with tf.control_dependencies([done]):
        return v.read_value() + 0


def accumulate(x, flag, v):
    def body(i, total):
        updated = tf.cond(flag, lambda: v.assign_add(x) * 1, lambda: v.assign(x * total) * 1)
        return total + tf.reduce_mean(updated)
    total = repeat(3, body, 1.0, parallel_iterations=1)
    with tf.control_dependencies([total]):
        return v.read_value() + total


@case(1, 2)
def writes_reference_in_loop(x, flag):
    return accumulate(x, flag, weights(4, 3))


@case(1)
def writes_resource_in_loop(x, flag):
    return accumulate(x, flag, weights(4, 3, resource=True))


@case(1)
def initialized_value(x, flag):
    return weights(4, 3).initialized_value() * x


@case(1, 2)
def gradient_of_nested_conds(x, flag):
    def inner():
        y = tf.exp(x)
        return tf.cond(x[0, 1] > 0, lambda: tf.tanh(y) * y, lambda: y * y)
    y = tf.cond(flag, inner, lambda: tf.sigmoid(x * x))
    return tf.gradients(tf.reduce_sum(y * y), x)[0]


@case(1, 2)
def loop_in_cond_in_loop(x, flag):
    w = weights(3, 3)

    def body(i, v):
        return tf.cond(flag | (i > 1), lambda: repeat(i + 1, lambda j, u: tf.tanh(u @ w), v),
                       lambda: v + x)
    return repeat(3, body, x)


@case(1, 2)
def cond_in_condition(x, flag):
    return tf.while_loop(lambda v: tf.cond(flag, lambda: v[0, 1] < 9, lambda: v[0, 1] < 0),
                         lambda v: [v * 2], [x], return_same_structure=True)[0]


@case(1, 2)
def growing_and_unchanged(x, flag):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, 3]), x.shape)
    _, rows, same = tf.while_loop(lambda i, rows, same: i < 2,
                                  lambda i, rows, same: (i + 1, tf.concat([rows, same], 0), same),
                                  (0, x, x * 2), shapes)
    return tf.concat([rows, same], 0)


@case(1, 2)
def nested_map(x, flag):
    return tf.map_fn(lambda row: tf.map_fn(lambda item: item * row, row), x)


@case(1, 2)
def folds(x, flag):
    return (tf.foldl(lambda a, row: a * 0.5 + row, x) + tf.foldr(lambda a, row: a * row, x) +
            tf.scan(lambda a, row: a - row, x, reverse=True))


@case(1, 2)
def dynamic_array(x, flag):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    array = repeat(3, lambda i, a: a.write(i, x[:i + 1]), array)
    array = tf.cond(flag, lambda: array.write(3, -x), lambda: array)
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 3])
    return tf.concat([array.concat() * tf.cast(array.size(), tf.float32), pieces.read(1)], 0)


@case(1, 2)
def gradient_of_loop_left_alone(x, flag):
    w = weights(3, 3)
    y = tf.scan(lambda state, row: tf.cond(flag, lambda: tf.tanh(state[None] @ w)[0] * row,
                                           lambda: state * row), x)
    tf.identity(tf.gradients(y, x)[0], name="gradient")
    return y


@case(2)
def gradient_of_long_loop(x, flag):
    w = weights(3, 3)
    y = repeat(100, lambda i, h: h + 0.02 * tf.sigmoid(h @ w) * tf.tanh(x - h), x)
    return tf.gradients(y, x)[0]


@case(2)
def gradient_of_loop_in_cond(x, flag):
    w = weights(3, 3)
    y = tf.cond(flag, lambda: tf.scan(lambda state, row: tf.tanh(state[None] @ w)[0] * row, x),
                lambda: x * x)
    return tf.gradients(y, x)[0]


@case(1)
def recurrent_net(x, flag):
    cells = tf.nn.rnn_cell
    stacked = cells.MultiRNNCell([cells.GRUCell(2), cells.LSTMCell(2)])
    outputs, _ = tf.nn.bidirectional_dynamic_rnn(stacked, cells.BasicRNNCell(2),
                                                 tf.stack([x, -x]), [4, 2], dtype=tf.float32)
    return tf.concat(outputs, 2)


@case(1)
def batch_norm_with_optimizer(x, flag):
    y = tf.layers.batch_normalization(x[None, None], training=flag, fused=True)
    labels = tf.placeholder(tf.float32, name="labels")
    tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y * labels))
    return y


@case(1)
def merge_index(x, flag):
    if_false, if_true = tf.raw_ops.Switch(data=x, pred=flag)
    value, index = tf.raw_ops.Merge(inputs=[if_true * 2, if_false])
    tf.identity(tf.raw_ops.Switch(data=x, pred=~flag, name="lone")[1], name="unmerged")
    return value + tf.cast(index, tf.float32)


@case(1, 2)
def writes_in_nested_calls(x, flag):
    v = weights(4, 3, resource=True)

    @tensorflow.function(autograph=False)
    def bump(step):
        v.assign_add(step)

    @tensorflow.function(autograph=False)
    def outer(x):
        before = v.read_value()
        bump(x)
        values, indices = tf.nn.top_k(before * v, 2)
        return values + tf.cast(indices, tf.float32), tf.as_string(x)
    return outer(x)[0]


@case(1)
def call_by_name(x, flag):
    from tensorflow.python.framework.function import Defun

    @Defun(tf.float32, tf.bool)
    def flat_inside(x, flag):
        return tf.cond(flag, lambda: repeat(2, lambda i, v: v * v, x), lambda: -x)
    return flat_inside(x, flag) + flat_inside(x + 1, flag)


def table():
    """The tests never fill it, so a case that has a look-up for another result must skip that."""
    pairs = tf.lookup.KeyValueTensorInitializer(np.int64([0, 1, 2]), np.int64([5, 6, 7]))
    return tf.lookup.StaticHashTable(pairs, -1)


@case(1, 2)
def impossible_shape_in_untaken_branch(x, flag):
    rows = tf.reshape(x, [4, 3])[:2]
    return tf.cond(x[0, 1] < 0, lambda: tf.slice(rows, [0, 0], [3, 3]),
                   lambda: tf.pad(rows, [[0, 1], [0, 0]]))


@case(1, 2)
def table_in_untaken_branch(x, flag):
    labels = table()
    return tf.cond(x[0, 1] < 0, lambda: tf.cast(labels.lookup(tf.cast(x, tf.int64)), tf.float32),
                   lambda: x + 1)


@case(1, 2)
def table_behind_another_result_of_call(x, flag):
    labels, w = table(), weights(8, 3, resource=True)

    @tensorflow.function(autograph=False)
    def inner(x):
        ids = labels.lookup(tf.argmax(x, 1))
        return tf.as_string(ids), tf.gather(w, ids), x * w[0]

    @tensorflow.function(autograph=False)
    def outer(x):
        return inner(x)
    return outer(x)[2]


@case(1, 2)
def table_behind_another_result_of_branch(x, flag):
    labels = table()

    def branch(scale):
        trunk = tf.tanh(x * scale)
        return labels.lookup(tf.argmax(trunk, 1)), trunk + 1
    return tf.cond(flag, lambda: branch(2), lambda: branch(3))[1]


@case(1, 2)
def table_behind_another_value_of_loop(x, flag):
    labels = table()

    def body(ids, i, a, b):
        return ids + tf.cast(labels.lookup(tf.argmax(a, 1))[0], tf.float32), i + 1, a + b, b * 0.5
    return tf.while_loop(lambda ids, i, a, b: i < 3, body, (0.0, 0, x, x))[2]


@case(1)
def writes_behind_other_results(x, flag):
    v = weights(4, 3)

    def branch(scale):
        trunk = tf.tanh(x * scale)
        return v.assign_add(trunk) * 1, trunk + 1
    y = tf.cond(flag, lambda: branch(2), lambda: branch(3))[1]
    y = tf.while_loop(lambda i, unused, y: i < 2,
                      lambda i, unused, y: (i + 1, v.assign_add(y) * 1, y + v), (0, x, y))[2]
    with tf.control_dependencies([y]):
        return v.read_value() + y


@case(1)
def writes_two_levels_down(x, flag):
    v = weights(4, 3)

    def body(i, y):
        return tf.cond(flag, lambda: v.assign_add(y * v) * 1, lambda: y * v)
    return repeat(1, body, x)


@case(2)
def writes_beside_a_table(x, flag):
    labels, v = table(), weights(4, 3)

    @tensorflow.function(autograph=False)
    def step(x):
        def update():
            v.assign_add(x)
            return labels.lookup(tf.argmax(x, 1)), v * 2
        return tf.cond(flag, update, lambda: (tf.argmax(x, 1), x))[1]
    return step(x)


@case(2)
def assertions_on_a_table(x, flag):
    labels = table()

    def checked(row):
        label = labels.lookup(tf.argmax(row))
        tf.Assert(label > 0, [label])
        return tf.cast(label, tf.float32)

    @tensorflow.function(autograph=False)
    def classify(x):
        tf.Assert(x[0, 1] > 0, ["x must be positive"])
        return tf.identity(tf.map_fn(checked, x) + checked(x[0]), name="labels") * 2
    tf.identity(classify(x), name="doubled")
    return x


@case(1)
def placeholder_behind_another_result(x, flag):
    labels = tf.placeholder(tf.float32, name="labels")

    def branch(scale):
        trunk = tf.tanh(x * scale)
        return trunk - labels, trunk + 1
    y = tf.cond(flag, lambda: branch(2), lambda: branch(3))[1]
    return tf.while_loop(lambda i, loss, v: i < 2, lambda i, loss, v: (i + 1, loss + labels, v * y),
                         (0, labels, y))[2]


@case(2)
def optionals_of_different_types(x, flag):
    def picks():
        return tf.gather(tf.exp(x), tf.argmax(x, 1) % 2) * tf.cast(x > 0, tf.float32)

    def clips():
        return tf.where(x > 0.5, tf.tanh(x), x * x)

    def nested():
        return tf.cond(x[0, 1] > 0, clips, picks) * tf.cond(x[0, 1] < 0, clips, picks)
    y = tf.cond(flag, picks, clips) + tf.cond(flag, clips, nested)
    return y + tf.convert_to_tensor(tf.gradients(tf.reduce_sum(y * y), x)[0])


@case(1)
def array_written_through_its_handle(x, flag):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False)
    first, second = array.write(0, x), array.write(2, -x)

    def body(i, total):
        own = tf.TensorArray(tf.float32, 1)
        with tf.control_dependencies([own.write(0, total * 2).flow]):
            return own.read(0) + array.read(2)
    with tf.control_dependencies([first.flow, second.flow]):
        total = tf.reduce_sum(array.write(1, x * x).stack(), 0)
        return total * tf.cast(array.size(), tf.float32) + repeat(2, body, x)


@case(1)
def array_written_in_loop_left_alone(x, flag):
    array = tf.TensorArray(tf.float32, 2)

    def body(i, v):
        with tf.control_dependencies([array.write(i, v).flow]):
            return v + 1
    y = repeat(2, body, x)
    with tf.control_dependencies([y]):
        tf.identity(array.stack(), name="stacked")
    return y


@case(1, 2)
def writes_through_shared_names(x, flag):
    def handle(name, container=""):
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[4, 3], shared_name=name,
                                      container=container)

    def reference(**names):
        return tf.raw_ops.VariableV2(dtype=tf.float32, shape=[4, 3], **names)

    def read(resource):
        return tf.raw_ops.ReadVariableOp(resource=resource, dtype=tf.float32)
    plain = reference(name="plain")
    with tf.control_dependencies([
            tf.raw_ops.AssignVariableOp(resource=handle("w"), value=x),
            tf.raw_ops.AssignVariableOp(resource=handle("w", "other"), value=x * 2),
            tf.assign(plain, x * 4)]):
        return (read(handle("w")) + read(handle("w", "other")) +
                reference(shared_name=plain.op.name) * 1 +
                tf.cond(flag, lambda: read(handle("w")), lambda: -x))


def write(folder, names):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    flag = tf.placeholder(tf.bool, [], name="flag")
    outputs = {}
    for name in names:
        with tf.variable_scope(name):
            result = CASES[name](x, flag)
        outputs[name] = tf.identity(result, name="out/" + name)
    saver = tf.train.Saver(allow_empty=True)
    prefix = str(folder / "model")
    expected = {"x": X}
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        saver.save(session, prefix, write_meta_graph=False, write_state=False)
        meta = tf.train.export_meta_graph(saver_def=saver.saver_def, strip_default_attrs=True,
                                          collection_list=["variables", "trainable_variables"])
        for name, output in outputs.items():
            for value in (0, 1):
                saver.restore(session, prefix)
                expected[f"{name}.{value}"] = session.run(output, {x: X, flag: value})
    for node in meta.graph_def.node:  # Most files have no shapes.
        node.attr.pop("_output_shapes", None)
    with gzip.GzipFile(prefix + ".meta", "wb", mtime=0) as file:
        file.write(meta.SerializeToString())
    np.savez_compressed(str(folder / "expected.npz"), **expected)


if __name__ == "__main__":
    default = Path(__file__).parent / "fixtures" / f"control_{VERSION}"
    with tf.Graph().as_default():
        write(Path(sys.argv[1]) if sys.argv[1:] else default, sys.argv[2:] or list(CASES))
