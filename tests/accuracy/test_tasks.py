"""Each task's metric, on outputs whose answer is known."""

import numpy as np
import pytest

from orchestra._accuracy.boxes import find_boxes
from orchestra._accuracy.classes import Classes
from orchestra._accuracy.embeddings import Embeddings
from orchestra._accuracy.function import Function
from orchestra._accuracy.perplexity import Perplexity
from orchestra._accuracy.scorer import Scorer
from orchestra._accuracy.speech import Transcripts, ctc_decoder
from orchestra._base.findings import RefusedError
from orchestra.plugin import Tensor


def scored(task, pairs, labels=None, inputs=None):
    """Each pair is the original's outputs and the model's, as one array or as several by name."""
    scorer, changed = Scorer(task), []
    for index, pair in enumerate(pairs):
        named = [
            each if isinstance(each, dict) else {task.outputs[0]: np.asarray(each)[None]} for each in pair
        ]
        answers = {"original": task.read(inputs or {}, named[0]), "value": task.read(inputs or {}, named[1])}
        changed.append(scorer.add(index, str(index), labels[index] if labels else None, answers))
    return scorer.metrics(), changed


def test_an_original_with_other_classes_is_refused():
    with pytest.raises(RefusedError, match="scores 3 classes, and the one that it is held to 4"):
        scored(Classes("y"), [([0, 0, 0, 1], [1, 0, 0])], [0])


def test_a_lost_right_answer_ranks_worst_and_nan_is_never_right():
    one = np.eye(7)
    pairs = [(one[0], one[0]), (one[1], one[2]), (one[3], one[2]), (one[0], np.full(7, np.nan))]
    metrics, changed = scored(Classes("y", "abcdefg"), pairs, [0, 1, 2, 0])
    assert (metrics["top1"].original, metrics["top1"].value, metrics["same_class"].value) == (0.75, 0.5, 0.25)
    assert metrics["top5"].value == 0.75
    assert changed[0] is None
    assert changed[1].harm > 0 > changed[2].harm
    assert (changed[1].label, changed[1].answers) == ("b", {"original": "b", "value": "c"})


def test_one_class_for_every_sample_proves_no_agreement():
    scored(task := Classes("y"), [([1, 0], [1, 0])] * 3)
    assert "same class" in task.uninformative()


def test_a_label_past_the_classes_is_refused():
    with pytest.raises(RefusedError, match="not one of the 2 classes"):
        scored(Classes("y"), [([1, 0], [1, 0])], [2])


def test_padding_is_left_out_of_a_pooled_vector():
    pair = ([[1, 0], [1, 0], [9, 9]], [[1, 1], [1, 1], [-9, 0]])
    metrics, _ = scored(Embeddings("y", "mask"), [pair], inputs={"mask": np.array([[1, 1, 0]])})
    assert metrics["cosine"].value == pytest.approx(0.5**0.5)


def test_neighbours_show_what_a_dominant_dimension_hides_from_the_cosine():
    vectors = np.random.default_rng(0).standard_normal((2, 300, 16))
    vectors[:, :, 0] = 100
    metrics, _ = scored(Embeddings("y"), zip(*vectors, strict=True))
    assert metrics["cosine"].value > 0.99
    assert (metrics["neighbours"].original, metrics["neighbours"].sums["count"]) == (1, 300)
    assert metrics["neighbours"].value < 0.1


def test_word_errors_are_summed_over_the_words_of_all_clips():
    tokens = ["<pad>", "|", "A", "L", "O"]
    frames = [np.eye(5)[each] for each in ([2, 2, 3, 0, 3, 1, 2], [2, 3, 3, 1, 2], [0, 0])]
    task = Transcripts("y", ctc_decoder(tokens, "<pad>", "|"))
    metrics, changed = scored(task, [(frames[0], frames[1]), (frames[0], frames[2])], ["All, a!", "all a o"])
    assert (metrics["wer"].original, metrics["wer"].value) == (1 / 5, 4 / 5)
    assert changed[0].answers == {"original": "all a", "value": "al a"}


def test_perplexity_scores_each_real_token_from_the_one_before():
    inputs = {"ids": np.array([[0, 1, 2, 3]]), "mask": np.array([[1, 1, 1, 0]])}
    sure = np.log([[1, 3, 1, 1], [1, 1, 3, 1], [9, 9, 9, 1], [1, 1, 1, 1]])
    metrics, _ = scored(Perplexity("y", "ids", "mask"), [(sure, np.zeros((4, 4)))], inputs=inputs)
    found = metrics["perplexity"]
    assert (found.original, found.value, found.drop) == pytest.approx((2, 4, 1), rel=1e-5)


def detections(layout, rows):
    """Rows of centre, size, class and score, as each kind of detector gives them."""
    rows = np.array(rows, float)
    centred, classes, scores = rows[:, :4], rows[:, 4].astype(int), rows[:, 5]
    corners = np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])
    by_class = np.eye(3)[classes] * scores[:, None]
    if layout == "listed":
        return {"boxes": corners, "scores": scores, "labels": classes}
    if layout == "queries":
        logits = np.log(np.column_stack([by_class, 1 - scores]) + 1e-9)
        return {"logits": logits[None], "pred_boxes": centred[None]}
    if layout == "finished":
        return {"output0": np.column_stack([corners, scores, classes])[None]}
    if layout == "columns":
        return {"output0": np.pad(np.hstack([centred, by_class]), ((0, 2000), (0, 0))).T[None]}
    return {
        "output0": np.pad(np.column_stack([centred, np.ones(len(rows)), by_class]), ((0, 2000), (0, 0)))[None]
    }


@pytest.mark.parametrize("layout", ["listed", "queries", "finished", "columns", "rows"])
def test_boxes_match_by_class_and_overlap_in_any_order(layout):
    before = detections(layout, [[10, 10, 8, 8, 0, 0.9], [10, 11, 8, 8, 0, 0.6], [50, 50, 8, 8, 1, 0.52]])
    near = detections(layout, [[51, 50, 8, 8, 1, 0.48], [11, 10, 8, 8, 0, 0.8]])
    wrong = detections(layout, [[10, 10, 8, 8, 0, 0.9], [50, 50, 8, 8, 2, 0.9]])
    outputs = [
        Tensor(name=name, role="output", dtype="float", shape=each.shape) for name, each in before.items()
    ]
    metrics, changed = scored(find_boxes(outputs, {}, 3), [(before, near), (before, wrong)])
    assert metrics["boxes"].value == 0.75
    assert [each and each.harm for each in changed] == [None, 0.5]


def test_the_users_function_scores_each_row_and_its_faults_are_named(tmp_path):
    (tmp_path / "own.py").write_text(
        "def near(got, original, label): return -abs(got['y'].item() - int(label))"
    )
    task = Function(f"{tmp_path / 'own.py'}:near", ["y"])
    metrics, changed = scored(task, [([3], [5]), ([4], [4])], ["3", "5"])
    assert (metrics["score"].original, metrics["score"].value, metrics["score"].drop) == (-0.5, -1.5, 1)
    assert [each and each.harm for each in changed] == [2, None]
    with pytest.raises(RefusedError, match="raised ValueError"):
        scored(task, [([3], [5])], ["three"])
