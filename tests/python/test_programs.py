"""Small programs, each run on TensorFlow and then on Kiln. What they return must agree."""
import os
import threading

import numpy as np
import pytest

import kiln

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def started(tf):
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return session


def regression(tf):
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    w = tf.get_variable("w", initializer=tf.ones([3, 2]))
    loss = tf.reduce_mean(tf.square(tf.matmul(x, w) - 1), name="loss")
    train = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
    return {x: np.arange(6).reshape(2, 3)}, w, loss, train


@program
def fetches_of_every_kind(tf):
    x = tf.placeholder(tf.float32, [None], name="x")
    rows = tf.gradients(tf.gather(x, [1]), x)[0]
    sparse, words = tf.sparse_placeholder(tf.int64), tf.placeholder(tf.string)
    feeds = {"x:0": [1, 2], sparse: tf.SparseTensorValue([[0, 1]], [5], [1, 3]), words: ["é", ""]}
    return tf.Session().run({
        "nested": [(x, x), {"op": tf.no_op()}], "name": "x:0", "rows": rows, "words": words + "!",
        "sparse": sparse * tf.constant(2, tf.int64), "word": words[0], "none": [],
        "ragged": tf.RaggedTensor.from_row_lengths(x, [2, 0]).row_splits, "empty": x[:0],
        "scalars": [tf.cast(x[0], dtype) for dtype in ("bool", "half", "complex64", "uint8")],
    }, feeds)


@program
def eval_run_load_and_callables(tf):
    v, x = tf.Variable(1.0), tf.placeholder_with_default(2.0, [])
    step = v.assign_add(x)
    session = tf.InteractiveSession()
    v.initializer.run()
    session.make_callable(step.op)()
    results = [v.eval(), session.make_callable(step, [x])(5), session.make_callable([step])()]
    v.load(0)
    results.append(session.make_callable(step, accept_options=True)(tf.RunOptions(), None))
    session.run(step, options=tf.RunOptions(trace_level=3), run_metadata=tf.RunMetadata())
    session.close()
    return results


@program
def results_and_feeds_are_not_shared(tf):
    v, fed = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32)
    session, array = started(tf), np.array([3, 4], "f")
    session.run(v.assign(fed * 1), {fed: array})
    array[:] = 0
    first = session.run(v)
    session.run(v.assign_add([1, 1]))
    return first, first.flags.writeable, session.run(v)


@program
def sessions_of_one_graph_have_their_own_variables(tf):
    v = tf.Variable(1)
    first, second = started(tf), started(tf)
    return first.run(v.assign_add(1)), second.run(v)


@program
def gradients_of_a_branch_that_has_run(tf):
    w, x = tf.Variable(1.5), tf.placeholder(tf.float32, [])
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
    looked_up = table.lookup(tf.constant("a"))
    y = tf.cond(x > 0, lambda: tf.exp(x * w) * w, lambda: x)
    session = started(tf)
    session.run(w.assign(2))
    before = session.run(y, {x: 1})
    gradient = tf.gradients(y, w)
    if y.op.type != "Merge":  # TensorFlow's session cannot follow a change to an If op.
        session = started(tf)
    return before, session.run([gradient, y, looked_up], {x: 1})


@program
def a_loop_that_has_run_is_differentiated(tf):
    w = tf.Variable(1.5)
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * w), (0, 1.0))[1]
    before = started(tf).run(y)
    gradient = tf.gradients(y, w)
    return before, started(tf).run(y if y.op.type == "Exit" else gradient)


@program
def a_random_stream_goes_on_when_the_graph_changes(tf):
    draw, x = tf.random_uniform([], seed=1), tf.constant(1.0)
    y = tf.cond(x > 0, lambda: x * x, lambda: x)
    session = tf.Session()
    first = session.run(draw)
    tf.gradients(y, x)
    return first != session.run(draw)


@program
def a_new_session_sees_a_rewired_node(tf):
    total = tf.constant(1) + 1
    before = tf.Session().run(total)
    total.op._update_input(0, tf.constant(10))
    return before, tf.Session().run(total)


@program
def a_branch_that_failed_to_build_leaves_the_rest(tf):
    one = tf.constant(1)
    with pytest.raises(ZeroDivisionError):
        tf.cond(one > 0, lambda: -one, lambda: 1 // 0)
    return tf.Session().run(one + 1)


@program
def functions_and_rows(tf):
    v = tf.Variable(2.0, use_resource=True)
    inner = tf.function(lambda x: x * v, autograph=False)
    outer = tf.function(lambda x: inner(x) + 1, autograph=False)
    session = started(tf)
    rows = tf.scan(lambda total, row: total + outer(row), tf.range(4.0))
    return session.run(rows), session.run(outer(tf.constant(1.0)))


@program
def a_large_constant(tf):
    return tf.Session().run(tf.reduce_max(np.arange(1 << 19, dtype="f")))


@program
def saving_restoring_and_importing_twice(tf):
    feeds, w, loss, train = regression(tf)
    session, saver = started(tf), tf.train.Saver(max_to_keep=2)
    for step in range(3):
        session.run(train, feeds)
        saver.save(session, "run/model", step)
    losses = []
    with tf.Graph().as_default():
        for _ in range(2):
            with tf.Session() as other:
                tf.train.import_meta_graph("run/model-2.meta").restore(other, "run/model-2")
                losses.append(other.run("loss:0", {"x:0": np.ones((1, 3))}))
    return sorted(os.listdir("run")), tf.train.load_variable("run", "w"), losses


@program
def a_monitored_session_resumes(tf):
    steps = []
    for last_step in (3, 5):
        with tf.Graph().as_default():
            feeds, w, loss, train = regression(tf)
            tf.summary.scalar("cost", loss)
            hooks = [tf.train.StopAtStepHook(last_step=last_step)]
            with tf.train.MonitoredTrainingSession(checkpoint_dir="run", hooks=hooks,
                                                   save_summaries_steps=1) as session:
                while not session.should_stop():
                    steps.append(session.run(train, feeds))
    return len(steps), tf.train.load_variable("run", "w")


@program
def a_saved_model_is_written_and_loaded(tf):
    feeds, w, loss, train = regression(tf)
    [(x, rows)] = feeds.items()
    with started(tf) as session:
        session.run(train, feeds)
        tf.saved_model.simple_save(session, "export", {"x": x}, {"loss": loss})
    with tf.Session(graph=tf.Graph()) as session:
        tf.saved_model.loader.load(session, ["serve"], "export")
        return session.run("loss:0", {"x:0": rows})


@program
def summaries_and_files(tf):
    values = tf.range(12.0)
    tf.summary.scalar("first", values[1])
    tf.summary.histogram("all", values)
    session = tf.Session()
    session.run(tf.write_file("note.txt", "written"))
    summary = tf.Summary.FromString(session.run(tf.summary.merge_all()))
    return ([(value.tag, value.simple_value, list(value.histo.bucket)) for value in summary.value],
            session.run(tf.read_file("note.txt")))


@program
def keras(tf):
    if not tf.__version__.startswith("1."):
        pytest.skip("this Keras has no sessions")
    model = tf.keras.Sequential([tf.keras.layers.Dense(2, input_shape=[3], use_bias=False)])
    model.set_weights([np.ones((3, 2))])
    model.compile("sgd", "mse")
    model.fit(np.eye(3), np.zeros((3, 2)), epochs=3, verbose=0, shuffle=False)
    return model.predict(np.eye(3)), model.predict(tf.eye(3), steps=1)


@program
def threads_share_a_session(tf):
    v = tf.Variable(0)
    step, session = tf.assign_add(v, 1, use_locking=True), started(tf)
    threads = [threading.Thread(target=lambda: [session.run(step + 0) for _ in range(10)])
               for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    return session.run(v)


@program
def errors(tf):
    x, v = tf.placeholder(tf.float32, [None], name="x"), tf.Variable(1.0, name="v")
    product = tf.matmul(x[None], tf.ones([2, 2]))
    checked, asserted = tf.check_numerics(1 / x, "oh"), tf.Assert(x[0] > 0, ["not positive"])
    endless = tf.while_loop(lambda i: i >= 0, lambda i: i * 1, [0])
    session, saver = tf.Session(), tf.train.Saver()
    tf.train.Saver({"other": v}).save(started(tf), "./model")
    raised = []
    for mistake in (
            lambda: session.run(x), lambda: session.run(v), lambda: session.run(x, {x: [[1]]}),
            lambda: session.run(product, {x: [1]}), lambda: session.run(checked, {x: [0]}),
            lambda: session.run(asserted, {x: [0]}), lambda: session.run("y:0"),
            lambda: session.run(None), lambda: saver.restore(session, "./model"),
            lambda: session.run(tf.read_file("missing")),
            lambda: session.run(endless, options=tf.RunOptions(timeout_in_ms=20)),
            lambda: (session.close(), session.run(x))):
        with pytest.raises(Exception) as error:
            mistake()
        raised.append(error.type.__name__)
    return raised


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert_same(sorted(got), sorted(want))
        assert_same([got[key] for key in want], list(want.values()))
    elif isinstance(want, (list, tuple)):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair)
    elif np.asarray(want).dtype.kind in "fc":
        assert (np.shape(got), np.asarray(got).dtype) == (np.shape(want), np.asarray(want).dtype)
        np.testing.assert_allclose(got, want, rtol=1e-5)
    else:
        np.testing.assert_array_equal(got, want)


@pytest.fixture(params=["version 1", "version 2"])
def behaviour(request, tf):
    """Reference variables and Switch nodes; or resource variables, If and While."""
    from tensorflow.python.ops import control_flow_util
    is_new = request.param == "version 2"
    if is_new and tf.__version__.startswith("1."):
        pytest.skip("these are TensorFlow 2's defaults")
    was_new = control_flow_util.ENABLE_CONTROL_FLOW_V2

    def switch(on):
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = on
        (tf.enable_resource_variables if on else tf.disable_resource_variables)()

    switch(is_new)
    yield
    switch(was_new)


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_kiln_agrees_with_tensorflow(tf, behaviour, function, tmp_path, monkeypatch):
    from tensorflow.python.client.session import tf_session

    def run_in(folder):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        with tf.Graph().as_default():
            return function(tf)

    want = run_in("tensorflow")
    for way_to_run in ("TF_SessionRun_wrapper", "TF_SessionRunCallable"):
        monkeypatch.delattr(tf_session, way_to_run)
    with kiln.run_sessions():
        assert_same(run_in("kiln"), want)
