"""The search for the tree with the fewest changes: sequential addition, SPR and a ratchet."""

import math
from dataclasses import replace
from threading import Event

import numpy as np

from gfdb.alignment.alphabets import Alphabet
from gfdb.alignment.columns import Taxa, load_alignment
from gfdb.core.columns import read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.parameters import AnyRounds, Rounds, Seed
from gfdb.core.progress import tracked
from gfdb.core.table import Sequences, Table
from gfdb.core.trees import Tree, tree_table
from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.kernels.phylogeny.fitch import Planes
from gfdb.kernels.phylogeny.rearrangements import ENDS, EVERYWHERE, ROWS, Search, shorten
from gfdb.phylogeny.parsimony_model import Characters, Gaps

RESTARTS, ITERATIONS, AGREEING_SEARCHES = 16, 50, 4
SLACK = 2.0  # see `shorten`
KEPT_COLUMNS = 0.55, 0.9  # the least and the greatest share that a round of the ratchet keeps
# A large tree is shaken part by part, or a gain in one would be lost among losses in others.
PART_BRANCHES, MOST_PARTS = 120, 8
DETOUR = 2.0  # how much longer than the best a tree may be and still be worked on, see `_ratchet`


@operation()
def parsimony_tree(
    alignment: Sequences,
    *,
    restarts: Rounds = RESTARTS,
    iterations: AnyRounds = ITERATIONS,
    gaps: Gaps | None = None,
    alphabet: Alphabet | None = None,
    by: Taxa | None = None,
    seed: Seed = 0,
) -> Table:
    """Search for the unrooted tree that explains an alignment with the fewest changes.

    Lengths are numbers of changes, and add up to the score. The tree is binary, so a branch of
    length 0 is no evidence of a group. The top node has three children and no meaning.

    Args:
        alignment: Aligned DNA or protein.
        restarts: The most searches, each from the taxa in a random order; many, since no more are
            made once four have ended on the best score.
        iterations: A search ends after so many rounds of the ratchet without a shorter tree; few,
            since each round is two climbs.
        alphabet: By default, told from the letters.
        seed: The random seed.

    Example:
        parsimony_tree(taxa, iterations=2)
    """
    characters = Characters.of(load_alignment(alignment, alphabet, by), gaps)
    search = TreeSearch(characters)
    return tree_table(search.shortest(restarts=restarts, iterations=iterations, seed=seed))


class TreeSearch:
    """Prepared once for any number of searches, which may run side by side."""

    def __init__(self, characters: Characters) -> None:
        self._characters, self._names = characters, characters.alignment.names
        if len(self._names) < 2:
            raise TableError(f"{characters.alignment.label} holds no second taxon for a tree.")
        self._is_informative = _is_informative(characters)
        self._letters = read_only(characters.patterns.letters[:, self._is_informative])

    def shortest(
        self, weights: Ints | None = None, *, restarts: int = 1, iterations: int = 0, seed: int = 0
    ) -> Tree:
        """The shortest tree found, if the characters' `patterns` have these weights."""
        weights = self._characters.patterns.weights if weights is None else weights
        informative, random = weights[self._is_informative], np.random.default_rng(seed)
        across = self._best_of(informative, restarts, iterations, random)
        # Last, every subtree is tried on every branch.
        climber, planes, before = _Climber(across, random), self._planes(informative), -1
        while (changes := climber.shorten(planes, len(across), EVERYWHERE)) != before:
            before = changes
        tree = Tree.of(_parents(across), self._names)
        return replace(tree, lengths=_changes_on_branches(self._characters, tree, weights))

    def _best_of(
        self, weights: Ints, restarts: int, iterations: int, random: np.random.Generator
    ) -> Ints:
        """Searches count in the order of their seeds, whichever thread ends first."""
        seeds, enough, scores = (random.spawn(1)[0] for _ in range(restarts)), Event(), list[int]()
        searches = parallel_map(lambda own: self._ratchet(weights, iterations, own, enough), seeds)
        for score, found in tracked(searches, "searching for trees", restarts):
            if score < min(scores, default=math.inf):
                best = found
            scores.append(score)
            if scores.count(min(scores)) == AGREEING_SEARCHES:
                break
        enough.set()
        return best

    def _planes(self, weights: Ints) -> Planes:
        rows, columns = ROWS * len(self._names), np.arange(len(weights))
        return self._characters.planes(self._letters, columns, weights, rows, ENDS)

    def _ratchet(
        self, weights: Ints, iterations: int, random: np.random.Generator, enough: Event
    ) -> tuple[int, Ints]:
        """Nixon's (1999): a tree that suits some of the columns leads out of a local optimum."""
        branches, planes = 2 * len(self._names) - 3, self._planes(weights)
        parts = min(math.ceil(branches / PART_BRANCHES), MOST_PARTS)
        climber = _Climber(np.full(ENDS * len(self._names), -1), random)
        fewest = climber.shorten(planes, branches)
        best = kept = climber.across.copy()
        # In standard deviations of a branch's changes, shared among the parts.
        detour = DETOUR * math.sqrt(fewest / branches) / parts
        rounds_left = iterations if fewest else 0
        while rounds_left and not enough.is_set():
            rounds_left -= 1
            thinned = self._planes(random.binomial(weights, random.uniform(*KEPT_COLUMNS)))
            for _ in range(parts):
                climber.start_from(kept)
                climber.shorten(thinned, math.ceil(branches / parts))
                if np.array_equal(climber.across, kept):
                    continue
                if (changes := climber.shorten(planes, 0)) <= fewest + detour:
                    kept = climber.across.copy()
                if changes < fewest:
                    fewest, best, rounds_left = changes, kept, iterations
        return fewest, best


class _Climber:
    """Changes the tree `across` in place."""

    def __init__(self, across: Ints, random: np.random.Generator) -> None:
        self.across, self._random = across, random
        rooms = *np.empty((2, len(across)), np.int64), *np.zeros((2, len(across)), bool)
        self._search = Search(across, *rooms)

    def start_from(self, across: Ints) -> None:
        self.across[:], self._search.is_disturbed[:] = across, False

    def shorten(self, planes: Planes, reach: int, slack: float = SLACK) -> int:
        """Begins with `reach` branches around a random leaf, and where the last call moved any."""
        order = self._random.permutation(len(self.across) // ENDS)
        return shorten(planes, self._search, order, reach, slack)


def _is_informative(characters: Characters) -> Flags:
    """False for patterns that cost the same on every tree.

    That holds if some taxon has a state, and no two of those that cannot have it share any other.
    """
    letters, sets = characters.patterns.letters, characters.sets
    known = np.flatnonzero(sets).tolist()
    counts = {letter: np.count_nonzero(letters == letter, axis=0) for letter in known}
    is_informative = np.ones(letters.shape[1], bool)
    for state in characters.states.encode():
        total, union = np.zeros((2, letters.shape[1]), np.int64)
        for letter, count in counts.items():
            if not sets[letter] & sets[state]:
                total += count * sets[letter]
                union |= (count > 0) * sets[letter]
        is_informative &= (total != union) | (counts[state] == 0)
    return is_informative


def _parents(across: Ints) -> Ints:
    """For the leaves and then the inner nodes, with the first taxon's neighbour as the top."""
    taxa = len(across) // ENDS
    if taxa == 2:
        return np.array([2, 2, -1])
    ends = np.arange(len(across))
    nodes = (ends // ENDS + taxa * (ends % ENDS > 0)).tolist()
    parents, waiting = np.full(2 * taxa - 2, -1), [int(across[0])]
    parents[0] = nodes[waiting[0]]
    for entered in waiting:
        first = entered - entered % ENDS
        for end in range(first + 1, first + ENDS) if entered != first else ():
            if end != entered:
                waiting.append(int(across[end]))
                parents[nodes[waiting[-1]]] = nodes[end]
    return parents


def _changes_on_branches(characters: Characters, tree: Tree, weights: Ints) -> Floats:
    changes = np.zeros(len(tree))
    for part in characters.histories(tree):
        patterns, nodes = np.nonzero(part.chosen != part.chosen[:, tree.parents.clip(0)])
        changes += np.bincount(nodes, weights[part.patterns][patterns], len(tree))
    changes[0] = np.nan
    return changes
