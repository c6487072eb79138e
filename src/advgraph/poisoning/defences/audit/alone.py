"""The audit of one graph: do its training nodes look like other nodes of their class and degree?

Poisoning works through the training nodes. But an honest split by time or by popularity sets them
apart too, so a difference is not enough. It must be of the kind that an attack leaves, and where
the split is plainly uneven, larger than such splits give.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from advgraph.poisoning.defences.audit.contrasts import (
    Contrast,
    Findings,
    contrast,
    pooled,
    tabulate,
)
from advgraph.poisoning.defences.audit.evidence import Evidence, percentiles, row_dots

#: How far an honest split may move a measure's percentile: an even split, an uneven one, and one
#: whose nodes are busier than any that they could be compared with.
EVEN, UNEVEN, APART = 0.01, 0.04, 0.07
#: Up to this share of the nodes, training nodes count as few.
FEW = 0.2
#: The z-score, and its one-sided p-value, past which a split is not taken for a random one.
CLEAR, RARE = 3.3, 5e-4
# A larger standard error in the degree's percentile would hide an attack on few labels, or on many.
_BLUNT_FEW, _BLUNT_MANY = 0.09, 0.016
# The most training, validation and other nodes to compare, of each.
_ROWS = 30_000

STRANGERS = "the training nodes are tied to strangers, unlike other nodes of their class and degree"
FLOODED = "some training nodes have a great many edges to strangers, unlike the graph's other hubs"
KNOTTED = "the training nodes are tied to each other far too often, yet are not the graph's hubs"
PADDED = "the training nodes have extra edges, yet are not the hubs that popularity would pick"
CROSSING = "too many edges run between the training nodes and the rest"
HELD_OUT = "the nodes outside the training set have extra edges, and those lead to strangers"
RELAYED = "the training nodes' neighbours are tied to strangers, unlike other nodes' neighbours"


class _Comparison:
    """Contrasts between the training nodes and the others, within classes."""

    def __init__(self, seen: Evidence) -> None:
        self.seen, random = seen, np.random.default_rng(0)
        val = seen.known & ~seen.train
        groups = [np.flatnonzero(group) for group in (seen.train, val, ~seen.known)]
        self.rows = rows = np.concatenate([random.permutation(g)[:_ROWS] for g in groups])
        self.train, self.known, self.degree = seen.train[rows], seen.known[rows], seen.degree[rows]
        # A node without a label counts as an average validation node.
        classes = (seen.labels[rows] - seen.labels[val].mean(0)) * self.known[:, None]
        self.by_class = np.column_stack([np.ones(len(rows)), classes])
        size = np.log1p(self.degree)
        band = np.unique(size // 0.3, return_inverse=True)[1]
        self.by_degree = np.column_stack([self.by_class, size, np.eye(band.max() + 1)[band]])

    def busier(self, among: np.ndarray) -> Contrast:
        """The percentile of a node's degree, among some of the rows."""
        values = np.zeros(len(self.rows))
        values[among] = percentiles(self.degree[among])
        return contrast(values, self.train, self.by_class, among.astype(float))

    def means(self, values: np.ndarray, arcs: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The mean of `values` over those of each node's `arcs`, and how many it has."""
        source, nodes = self.seen.arcs[0, arcs], len(self.seen.train)
        counts = np.bincount(source, minlength=nodes)
        return np.bincount(source, values, nodes) / counts.clip(1), counts

    def at_equal_degree(self, means: np.ndarray, counts: np.ndarray) -> Contrast:
        """The contrast between nodes of one class and of about one degree."""
        weights = (counts / (counts + 4))[self.rows]
        return contrast(means[self.rows], self.train, self.by_degree, weights)

    def edge_by_edge(self, means: np.ndarray, counts: np.ndarray) -> Contrast:
        """The contrast when each edge counts, and the busiest nodes are taken to be alike."""
        busiest = np.sort(self.degree[~self.train])[-20:][0]
        size = np.log1p(self.degree.clip(max=busiest))
        controls = np.column_stack([self.by_class, size, size**2])
        return contrast(means[self.rows], self.train, controls, counts[self.rows].astype(float))

    def features_differ(self) -> bool:
        """Whether features, which no flip can change, tell training from validation nodes."""
        design = self.by_class[self.known]
        both = np.column_stack([self.train, self.seen.features[self.rows]])[self.known]
        both -= design @ np.linalg.lstsq(design, both, rcond=None)[0]
        group, features = both[:, 0], both[:, 1:]
        axes, lengths, _ = np.linalg.svd(features, full_matrices=False)
        axes = axes[:, lengths > 1e-3][:, :16]
        explained = np.square(group @ axes).sum() / max(group @ group, 1e-12)
        return bool(chdtrc(max(axes.shape[1], 1), len(group) * explained) < RARE)


def _edge_measures(seen: Evidence) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each way in which a planted edge ranks low: the values, and the arcs that have one."""
    (i, j), every = seen.arcs, np.ones(seen.arcs.shape[1], bool)
    both_known, guesses = seen.known[i] & seen.known[j], seen.guesses - seen.guesses.mean(0)
    labels = seen.labels.argmax(1)
    return {
        "label agreement": ((labels[i] == labels[j])[both_known], both_known),
        "class agreement": (
            row_dots(seen.labels, guesses, seen.arcs[:, seen.known[i]]),
            seen.known[i],
        ),
        "feature agreement": (np.tile(seen.similarity, 2), every),
        "shared neighbours": (np.tile(seen.overlap, 2), every),
        "neighbours' degree": (seen.degree[j[~seen.train[j]]], ~seen.train[j]),
    }


@dataclass(frozen=True)
class _Shape:
    """How the training nodes' degrees and features compare with the others'.

    Attributes:
        degree: The percentile of a node's degree among all nodes.
        hubs: The same among the busy nodes only. Popularity raises it, and an attack does not.
        inward: The share of a node's edges that lead to training nodes.
        foremost: How many of the five busiest nodes are training nodes.
        other_features: Whether features, which no flip can change, set the training nodes apart.
    """

    degree: Contrast
    hubs: Contrast
    inward: Contrast
    foremost: int
    other_features: bool

    @classmethod
    def of(cls, nodes: _Comparison) -> _Shape:
        seen = nodes.seen
        inward = nodes.at_equal_degree(*nodes.means(seen.train[seen.arcs[1]], slice(None)))
        return cls(
            nodes.busier(np.ones(len(nodes.rows), bool)),
            nodes.busier(nodes.degree >= np.median(nodes.degree[nodes.train])),
            replace(inward, error=inward.error * 2**0.5),  # each edge counts at both its ends
            int(seen.train[seen.degree.argsort()[-5:]].sum()),
            nodes.features_differ(),
        )

    @property
    def apart(self) -> bool:
        """Whether the training nodes are busier than almost all that they are compared with."""
        return self.degree.observed > 0.96 and self.foremost >= 3

    @property
    def uneven(self) -> list[str]:
        """What shows, in words, that the training nodes were not drawn at random."""
        degree, hubs = self.degree, self.hubs.z()
        causes = {
            "have other features": self.other_features,
            "include the graph's hubs": self.apart or (hubs > 2 and degree.z() > 2),
            "have fewer edges": degree.z() < -CLEAR and (hubs < -2.5 or degree.shift < -0.12),
        }
        return [cause for cause, found in causes.items() if found]

    @property
    def allowance(self) -> float:
        """How far a split of this shape may move a measure with no attack."""
        return APART if self.apart else UNEVEN if self.uneven else EVEN

    def doubt(self, few: bool) -> str:
        """Why a graph with no sign of an attack cannot be cleared; empty if it can."""
        causes, busier = self.uneven, self.degree.z()
        if not causes and abs(busier) > CLEAR:
            causes.append(f"have {'more' if busier > 0 else 'fewer'} edges")
        if self.inward.z(EVEN) > CLEAR:
            causes.append("keep to each other")
        if causes:
            return (
                f"the training nodes {' and '.join(causes)}, which a split by time or by "
                "popularity explains as well as an attack does"
            )
        if few and self.degree.error > _BLUNT_FEW:
            return "there are too few training and validation nodes for an attack to show"
        if not few and self.degree.error > _BLUNT_MANY:
            return "on a graph this small, an attack could hide among so many training nodes"
        return ""


def examine(seen: Evidence) -> Findings:
    """Look for the signs of an attack in one graph, and for reasons to doubt the result."""
    linked, columns = seen.degree > 0, ("training", "others")
    if (fewest := min((linked & m).sum() for m in (seen.train, seen.known & ~seen.train))) < 10:
        doubt = (
            "the audit compares training with validation nodes, and needs at least 10 of each "
            f"that have edges, not {fewest}"
        )
        return Findings(tabulate({}, {}, columns), {}, doubt, "")
    nodes, few = _Comparison(seen), bool(seen.train.mean() <= FEW)
    ranks = {name: (percentiles(v), arcs) for name, (v, arcs) in _edge_measures(seen).items()}
    means = {name: nodes.means(*each) for name, each in ranks.items()}
    edges = {name: nodes.at_equal_degree(*mean) for name, mean in means.items()}
    floods = {name: nodes.edge_by_edge(*mean) for name, mean in means.items()}
    shape = _Shape.of(nodes)
    degree, hubs, inward, allowance = shape.degree, shape.hubs, shape.inward, shape.allowance
    signs = {
        STRANGERS: -pooled(edges | ({"hubs": hubs} if degree.z() > 0 else {}), allowance),
        FLOODED: -pooled(floods, max(allowance, UNEVEN)),
        CROSSING: -inward.z(allowance),
    }
    lower = edges | {"degree among the busy": hubs, "edges to training nodes": inward}
    higher = {"degree": degree}
    # An uneven split mimics the remaining signs.
    if not shape.uneven and few:
        signs[PADDED] = min(degree.z() / 2, -hubs.z())
        if degree.observed > 0.85 and shape.foremost < 2:
            signs[KNOTTED] = inward.z(2 * EVEN)
    if not shape.uneven and max(degree.z(), inward.z()) < 2.5:
        if few:
            further = _one_step_further(nodes, means)
            signs[RELAYED] = -pooled(further, 2 * EVEN)  # nodes with common neighbours err together
            lower |= {f"{name}, one step on": each for name, each in further.items()}
        else:
            oddest = _oddest_edges(nodes, ranks)
            signs[HELD_OUT] = pooled(oddest, EVEN / 2)
            higher |= oddest
    scores = {name: each.z() for name, each in higher.items()}
    scores |= {name: -each.z(allowance) for name, each in lower.items()}
    tests = tabulate(higher | lower, scores, columns)
    return Findings(tests, signs, shape.doubt(few), "the training nodes look like the others")


def _oddest_edges(
    nodes: _Comparison, ranks: dict[str, tuple[np.ndarray, np.ndarray]]
) -> dict[str, Contrast]:
    """Measures that fall when a quiet node gains one edge to a stranger."""
    seen = nodes.seen

    def lowest(values: np.ndarray, arcs: np.ndarray) -> Contrast:
        least = np.full(len(seen.train), np.inf)
        np.minimum.at(least, seen.arcs[0, arcs], values)
        least = least[nodes.rows]
        has = np.isfinite(least)
        return contrast(percentiles(least), nodes.train, nodes.by_class, has.astype(float))

    (alike, every), (shared, _) = ranks["feature agreement"], ranks["shared neighbours"]
    usual = alike + shared + percentiles(seen.degree[seen.arcs[1]])
    quiet, equally = 1 / (1 + nodes.degree), np.ones(len(nodes.rows))
    return {
        "quietness": contrast(
            quiet / (12 * quiet.var() + 1e-12) ** 0.5, nodes.train, nodes.by_class, equally
        ),
        "least usual edge": lowest(usual, every),
        "lowest class agreement": lowest(*ranks["class agreement"]),
    }


def _one_step_further(
    nodes: _Comparison, means: dict[str, tuple[np.ndarray, np.ndarray]]
) -> dict[str, Contrast]:
    """The measures that need no label, taken at each node's neighbours instead of at itself."""
    seen = nodes.seen
    j = seen.arcs[1]
    away = ~seen.train[j]
    found = {
        name: nodes.at_equal_degree(*nodes.means(means[name][0][j[away]], away))
        for name in ("feature agreement", "shared neighbours", "neighbours' degree")
    }
    around = seen.adjacency @ (seen.guesses - seen.guesses.mean(0)) / seen.degree.clip(1)[:, None]
    away &= seen.known[seen.arcs[0]]
    agreement = percentiles(row_dots(seen.labels, around, seen.arcs[:, away]))
    return found | {"class agreement": nodes.at_equal_degree(*nodes.means(agreement, away))}
