"""Findings: accuracy, and a conversion against its original."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Accuracy"

# fmt: off
ROWS = (
    Row("conversion_differs", "fail", "A conversion is further from its original than its bits or your limits allow.", "Give samples as data, to see what that costs."),
    Row("conversion_unchecked", "inconclusive", "A conversion could not be compared with its original.", "Do as the hint says."),
    Row("answers_differ", "none", "The two models of a comparison give different answers, or could not be compared.", "orchestra verify B --against A judges that."),
    Row("metric_unfit", "refused", "A limit is on a metric that the model or the data cannot give.", "Use one that the message names."),
    Row("label_unfit", "refused", "A label is not one of the model's classes.", "Set classes."),
    Row("original_unfit", "refused", "The original model does not load, or has other outputs.", "Name the model that this one was made from."),
    Row("sample_rejected", "refused", "The original or the reference cannot answer a sample.", "Check its preprocessing."),
    Row("metric_failed", "refused", "Your own metric cannot be loaded, raised an error, or gave no number.", "Mend the function."),
    Row("accuracy_unmeasured", "none", "The model's task is not known, so only a few samples were used.", "Give a function of your own as verify.metric."),
)
# fmt: on
