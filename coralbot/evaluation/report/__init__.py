"""Results as one HTML page that needs nothing else: no script, and nothing to load."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from coralbot.domain.choice import DEFAULT_STRENGTH
from coralbot.evaluation.baselines import BASELINES
from coralbot.evaluation.metrics import MIN_SAMPLE
from coralbot.evaluation.report import plots
from coralbot.evaluation.results import Results

# Below this, a 95% interval can be wider than 10 points either way.
FEW_CHANGES = 100


def as_html(results: Results, source: str) -> str:
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.0%}".format,
        "number": "{:,}".format,
        "points": lambda share, sign="": f"{100 * share:{sign}z.1f}".replace("-", "\N{MINUS SIGN}"),
    }
    rivals = [ranker for ranker in results.rankers[1:] if ranker.name in BASELINES]
    curve = {point.strength: point for point in results.load_curve}
    return environment.get_template("page.html").render(
        results=results,
        first=results.first,
        source=source,
        is_few=results.first.overall.n < FEW_CHANGES,
        min_sample=MIN_SAMPLE,
        best_rule=max(rivals, key=lambda ranker: ranker.overall.top3, default=None),
        unbalanced=curve[0],
        balanced=curve[results.balance or DEFAULT_STRENGTH],
        rules=BASELINES,
        plots=plots,
    )
