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


def _protein_names(links: Path) -> pd.Series:
    """By STRING's id. One file of names serves its plain, detailed, full and physical links."""
    if (path := min(links.parent.glob(f"{links.name.partition('protein')[0]}protein.info*"), default=None)) is None:
        raise InputError(f"'{links.name}' names proteins by STRING's ids. Put its protein.info file beside it.")
    with reading(path):
        return pd.read_csv(path, sep="\t", index_col=0, usecols=[0, 1], keep_default_na=False).iloc[:, 0]


def read_string(path: Path) -> pd.DataFrame:
    """gene1, gene2 and score out of 1,000. STRING's own links file needs its protein.info file beside it."""
    with reading(path):
        text = TextFile.inspect(path, None)
        with text.from_header() as file:
            separator = " " if text.columns == 1 else text.separator
            last = len(file.readline().rstrip(f"\n{separator}").split(separator)) - 1
            try:  # its 14 million links fit in memory as categories
                kinds = {0: "category", 1: "category", last: float}
                table = pd.read_csv(
                    file, sep=separator, header=None, usecols=[0, 1, last], dtype=kinds, keep_default_na=False
                )
                table = table.set_axis(["gene1", "gene2", "score"], axis=1)
            except ValueError as error:
                raise InputError(
                    f"'{path.name}' needs two columns of gene symbols, and the combined score last."
                ) from error
    genes = pd.Series(own := table["gene1"].cat.categories.union(table["gene2"].cat.categories), own)
    if genes.str.fullmatch(r"\d+\.\S+").all():
        genes = genes.map(_protein_names(path))
    ends = {end: table[end].map(genes.str.upper()).astype(object) for end in ("gene1", "gene2")}
    return pd.DataFrame(ends).assign(score=table["score"] * (1000 if table["score"].max() <= 1 else 1)).dropna()


def read_gmt(path: Path) -> dict[str, set[str]]:
    """A line a set: its name, a description, then its genes."""
    with reading(path):
        rows = [line.split("\t") for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not (sets := {row[0]: {gene.strip().upper() for gene in row[2:]} - {""} for row in rows if len(row) > 2}):
        raise InputError(f"'{path.name}' is not a GMT file: no line has a name, a description and genes between tabs.")
    return sets
