"""Fit and export three small models: `python -P sklearn_export.py FOLDER`, with skl2onnx and pandas."""

import sys
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def save(name, proto):
    Path(sys.argv[1], f"{name}.onnx").write_bytes(proto.SerializeToString())


flowers, kinds = load_iris(return_X_y=True, as_frame=True)
numbers = flowers.to_numpy(np.float32)
save("forest", to_onnx(RandomForestClassifier(20, random_state=0).fit(numbers, kinds), numbers[:1]))

sentences = ["the parcel came early", "a good and sturdy box", "the parcel was lost", "a crushed and wet box"]
text = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(sentences, [1, 1, 0, 0])
options = {TfidfVectorizer: {"locale": "C"}}
save("text", to_onnx(text, initial_types=[("text", StringTensorType([None, 1]))], options=options))

table = flowers.iloc[:, :2].astype(np.float32).set_axis(["length", "width"], axis=1)
table["site"] = np.array(["north", "south", "east"] * 50, object)
table["site"] = table["site"].astype(object)
columns = make_column_transformer((StandardScaler(), ["length", "width"]), (OneHotEncoder(), ["site"]))
save("columns", to_onnx(make_pipeline(columns, LogisticRegression()).fit(table, kinds), table[:1]))
