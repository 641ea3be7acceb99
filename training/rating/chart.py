"""The report's chart of what each part of the rating model adds."""

from collections.abc import Mapping

from training.trainer.charts import COLOURS, data_url, new_axes


def stages_chart(rmse_by_stage: Mapping[str, float]) -> str:
    axes = new_axes("Validation RMSE", "", width=9.6, height=2.6)
    axes.plot(
        list(rmse_by_stage.values()), list(rmse_by_stage), "o", color=COLOURS[0], label="Lower is better"
    )
    for stage, rmse in rmse_by_stage.items():
        axes.annotate(f"{rmse:.4f}", (rmse, stage), (7, -3), textcoords="offset points")
    axes.margins(0.08, 0.12)
    axes.invert_yaxis()
    return data_url(axes)
