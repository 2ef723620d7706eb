"""Each check on the SHAP values catches the fault that it is for, and stops the release."""

import pyarrow as pa
import pytest

from shap_assets.errors import UserError
from shap_assets.factors import explaining
from shap_assets.factors.formulas import Formulas
from shap_assets.model.pricing import PricingModel


def refused(book, check):
    with pytest.raises(UserError, match=f"check {check} failed"):
        book.publish()
    return not book.database.exists()


def shift_shap(monkeypatch, *shifts, baseline=0.0):
    explain = explaining._explain_shard

    def wrong(*arguments):
        batch, true_baseline = explain(*arguments)
        for at, shift in enumerate(shifts):
            batch = batch.set_column(at, batch.field(at), pa.array(batch[at].to_numpy() + shift))
        return batch, true_baseline + baseline

    monkeypatch.setattr(explaining, "_explain_shard", wrong)


def test_values_that_do_not_add_up(book, monkeypatch):
    shift_shap(monkeypatch, 0.01)
    assert refused(book, "shap_adds_up")


def test_values_that_add_up_but_are_shared_out_wrongly(book, monkeypatch):
    shift_shap(monkeypatch, 0.01, -0.01)
    assert refused(book, "agrees_with_shap")


def test_values_and_predictions_that_are_wrong_together(book, monkeypatch):
    predict = PricingModel.predict
    monkeypatch.setattr(PricingModel, "predict", lambda *arguments: predict(*arguments) + 0.01)
    shift_shap(monkeypatch, baseline=0.01)
    assert refused(book, "agrees_with_shap")


def test_importances_with_a_feature_missing(book, monkeypatch):
    compute = Formulas.compute

    def wrong(formulas, name, **relations):
        return compute(formulas, name, **relations).slice(int(name == "importance"))

    monkeypatch.setattr(Formulas, "compute", wrong)
    assert refused(book, "importance_sums_to_one")
