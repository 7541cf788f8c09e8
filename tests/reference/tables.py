"""Tables in float64, with a dense gradient and a loop over rows."""

import numpy as np

import reference


class Tables:
    """`rule` is the name of a class of `hotrow.optim`, and `settings` has its fields."""

    def __init__(self, weights, features, mode, rule, settings):
        self.weights = [table.astype(np.float64) for table in weights]
        self.features, self.mode, self.rule, self.settings = features, mode, rule, settings
        start = getattr(settings, "initial_accumulator_value", 0)
        self.means = [np.zeros(table.shape) for table in weights]
        self.squares = [np.full(table.shape, float(start)) for table in weights]
        self.counts = [(np.zeros(len(table), np.int64), np.zeros(len(table))) for table in weights]
        self.step = 0

    def split(self, offsets):
        batch = (len(offsets) - 1) // len(self.features)
        for feature, table in enumerate(self.features):
            yield table, offsets[feature * batch : (feature + 1) * batch + 1]

    def forward(self, ids, offsets, weights=None):
        return np.hstack(
            [
                reference.embedding_bag(self.weights[table], ids, bounds, self.mode, weights)
                for table, bounds in self.split(offsets)
            ]
        )

    def update(self, grad, ids, offsets, weights=None):
        self.step += 1
        sums, seen = [np.zeros(table.shape) for table in self.weights], [[] for _ in self.weights]
        for table, bounds in self.split(offsets):
            own, grad = np.hsplit(grad, [self.weights[table].shape[1]])
            sums[table] += reference.embedding_bag_grad(
                own, self.weights[table], ids, bounds, self.mode, weights
            )
            seen[table] += ids[bounds[0] : bounds[-1]].tolist()
        for table, rows in enumerate(seen):
            for row in set(rows):
                self.update_row(table, row, sums[table][row], rows.count(row))
            self.counts[table] = reference.rowwise_counter(
                *self.counts[table], rows, self.step, self.settings.halflife or 0
            )

    def update_row(self, table, row, g, occurrences):
        w, m, h = self.weights[table][row], self.means[table][row], self.squares[table][row]
        s, count = self.settings, self.counts[table][1][row]
        if s.cowclip and g.any():
            limit = occurrences * max(s.cowclip.ratio * np.linalg.norm(w), s.cowclip.floor)
            g = g * min(1, limit / np.linalg.norm(g))
        if self.rule == "SGD":
            w -= s.lr * (g + s.weight_decay * w)
        elif self.rule == "Adam":
            m += (1 - s.betas[0]) * (g - m)
            h += (1 - s.betas[1]) * (g * g - h)
            correction = np.sqrt(1 - s.betas[1] ** self.step) / (1 - s.betas[0] ** self.step)
            w -= s.lr * (correction * m / (np.sqrt(h) + s.eps) + s.weight_decay * w)
        else:
            rowwise = self.rule == "RowwiseAdagrad"
            g = g + s.weight_decay * (s.halflife / count if rowwise and count else 1) * w
            h += np.mean(g * g) if rowwise else g * g
            w -= s.lr * g / (np.sqrt(h) + s.eps)

    def moments(self, table):
        m, h = self.means[table], self.squares[table]
        shown = {"SGD": h[:, :0], "RowwiseAdagrad": h[:, :1], "Adagrad": h}
        return shown.get(self.rule, np.hstack([m, h]))
