from benchmarks.wording import POPULAR, compare
from clickwake.simulator import Traffic
from tests.training.content.logs import SMALL


def test_the_ads_clicks_make_up_for_scarce_keyword_labels_and_chosen_keywords_beat_popular_ones():
    traffic = Traffic(users=700, events=40_000, click_rate=0.3, keyword_share=0.05)
    recipes = {"alone": SMALL.model_copy(update={"schedule": "main-only", "epochs": 20}), "both": SMALL}
    figures = compare(traffic, recipes, judged_events=4000)
    assert figures["both"].log_loss < figures["alone"].log_loss - 0.005
    assert figures["both"].auc > figures["alone"].auc + 0.03
    assert figures["both"].attraction > figures[POPULAR].attraction + 0.05
