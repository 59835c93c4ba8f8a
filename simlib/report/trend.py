"""Mean EBV over time."""

import pandas as pd

MOST_POINTS = 40


def trend_means(ebv: pd.DataFrame, times: pd.Series) -> pd.DataFrame | None:
    """The mean of each column by time, both indexed by animal. None if there is only one time."""
    times = times[times.index.isin(ebv.index)]
    if pd.api.types.is_datetime64_any_dtype(times):
        times = times.dt.year + (times.dt.day_of_year - 1) / 366
    if times.nunique() > MOST_POINTS:
        times = times.groupby(pd.cut(times, MOST_POINTS // 2), observed=True).transform("mean")
    if (times % 1 == 0).all() and times.abs().max() < 1e15:
        times = times.astype(int)
    return ebv.reindex(times.index).groupby(times).mean() if times.nunique() > 1 else None
