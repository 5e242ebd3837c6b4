"""What is known of genes: STRING's links, and gene sets."""

from pathlib import Path

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.tables import TextFile, reading

STRING_DOWNLOAD = "https://stringdb-downloads.org/download/protein.{0}.v12.0/9606.protein.{0}.v12.0.txt.gz"


def download_string(folder: Path) -> Path:
    """STRING's human links and protein names, fetched once. Returns the links' file."""
    import pooch

    try:
        addresses = [STRING_DOWNLOAD.format(kind) for kind in ("info", "links")]
        return [Path(pooch.retrieve(address, None, address.rpartition("/")[2], folder)) for address in addresses][-1]
    except OSError as error:
        raise InputError(f"Cannot download STRING: {error}. Give a file with --string, or leave it out.") from error


def read_string(path: Path) -> pd.DataFrame:
    """gene1, gene2 and score out of 1,000. STRING's own links file needs its protein.info file beside it."""
    with reading(path):
        text = TextFile.inspect(path, None)
        with text.from_header() as file:
            table = pd.read_csv(file, sep=" " if ".links." in path.name else text.separator, keep_default_na=False)
        score = pd.to_numeric(table.iloc[:, -1], errors="coerce")
        if table.shape[1] < 3 or score.isna().any():
            raise InputError(f"'{path.name}' needs two columns of gene symbols, and the combined score last.")
        score *= 1000 if score.max() <= 1 else 1
        ends = table.iloc[:, :2].astype(str).set_axis(["gene1", "gene2"], axis=1)
        if ends["gene1"].head().str.match(r"\d+\.ENS").any():
            names = pd.read_csv(path.with_name(path.name.replace(".links.", ".info.")), sep="\t", index_col=0).iloc[
                :, 0
            ]
            ends = ends.apply(lambda end: end.map(names)).dropna()
    return ends.apply(lambda end: end.str.upper()).assign(score=score[ends.index])


def read_gmt(path: Path) -> dict[str, set[str]]:
    """A line a set: its name, a description, then its genes."""
    with reading(path):
        rows = [line.split("\t") for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not (sets := {row[0]: {gene.strip().upper() for gene in row[2:]} - {""} for row in rows if len(row) > 2}):
        raise InputError(f"'{path.name}' is not a GMT file: no line has a name, a description and genes between tabs.")
    return sets
