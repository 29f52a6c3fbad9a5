"""The fit of version 0.1.0. An export in format 1 holds no selection, and needs this to draw its mocks again."""

import numpy as np

from darksignal_cli.methods.whitened.fit import Fit
from darksignal_cli.methods.whitened.screening import nominate, rivals
from darksignal_cli.methods.whitened.terms import Term


class FirstReleaseFit(Fit):
    def _threshold(self, term: Term) -> float:
        offered = rivals(term, self.kept, len(self.features))
        return self.evidence / 2 if offered == 1 else self.evidence + np.log(offered)

    def _nominees(self) -> list[Term]:
        return nominate({term: z for term, z in self.significance.items() if term.kind != "tail"}, list(self.kept))

    def _flexibility(self) -> int:
        return 6 * super()._flexibility()
