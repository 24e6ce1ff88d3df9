from reame.jobs.answerers.record_model.confidence import ONLY_DATE, of_only_date


def test_a_texts_only_date_is_fairly_sure_unless_its_order_is_a_guess():
    assert of_only_date("2025-03-28", "Sold 28/03/2025. Printed 28 March 2025.", None) == ONLY_DATE
    assert 0 < of_only_date("2025-04-03", "Sold 03/04/2025", None) < ONLY_DATE
    assert of_only_date("2025-03-28", "Sold 28/03/2025, due 28/04/2025", None) == 0
    assert of_only_date(None, "No date here.", None) == 0
