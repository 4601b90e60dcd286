import numpy as np


def states(dt, x):
    pace = np.logaddexp(0, dt)
    kept, added = np.exp(-pace), pace * x
    columns = [added[:, 0]]
    for c in range(1, x.shape[1]):
        columns.append(kept[:, c] * columns[-1] + added[:, c])
    return np.stack(columns, axis=1)
