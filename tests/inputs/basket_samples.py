"""Four baskets, in each form of text file whose structure is inferred without any setting."""

LISTS = [["fig", "oat"], ["fig", "oat", "rye"], ["oat"], ["rye", "fig"]]
BASKETS = ["fig oat", "fig oat rye", "fig rye", "oat"]
RAGGED = "fig,oat\nfig,oat,rye\noat\nrye,fig\n"
PADDED = "fig,oat,\nfig,oat,rye\noat,,\nrye,fig,\n"
QUOTED = '"fig,oat"\n"fig,oat,rye"\noat\n"rye,fig"\n'


def insert_first_column(cells, text, separator=","):
    return "".join(f"{cell}{separator}{line}\n" for cell, line in zip(cells, text.splitlines(), strict=True))


BASKET_FILES = {
    "pandas' header": "0,1,2\n" + PADDED,
    "one name": "items\n" + RAGGED,
    "numbered names": "Item 1,Item 2,Item 3\n" + PADDED,
    "R's names": '"V1","V2","V3"\n' + PADDED,
    "R's padding": "V1,V2,V3\nfig,oat,NA\nfig,oat,rye\noat,NA,NA\nrye,fig,NA\n",
    "semicolons": "Item 1;Item 2;Item 3\n" + PADDED.replace(",", ";"),
    "a title and a header": "Baskets of May,,\n\nItem1,Item2,Item3\n" + PADDED,
    "a repeated header": "items\nfig,oat\nfig,oat,rye\nitems\noat\nrye,fig\n",
    "counts": "Count,Item 1,Item 2,Item 3\n" + insert_first_column("2312", PADDED),
    "counts as Kaggle has them": "Item(s),Item 1,Item 2,Item 3\n" + insert_first_column("2312", PADDED),
    "counts without a header": insert_first_column("2312", RAGGED),
    "row numbers": ",goods\n" + insert_first_column("1234", RAGGED),
    "row numbers without a header": insert_first_column("0123", RAGGED),
    "pandas' index and header": ",0,1,2\n" + insert_first_column("0123", PADDED),
    "named ids": "TID,Items\n" + insert_first_column(["T7", "T3", "T9", "T1"], QUOTED),
    "an R vector": '"","x"\n' + insert_first_column("1234", QUOTED),
    "a pandas series": "0\n" + QUOTED,
    "row numbers under any names": "Beleg,Zeilen\n" + insert_first_column("1234", RAGGED),
    "several leading columns": "Date,Who,Item A,Item B,Item C\n"
    + insert_first_column(["2026-01-01,ann"] * 4, PADDED),
    "a table that ends with a list": "id,store,items\n" + insert_first_column(["7,N", "3,S"] * 2, QUOTED),
    "quoted lines": QUOTED,
    "quoted lines under a name": "Products\n" + QUOTED,
    "numbered quoted lines": '"","goods"\n' + insert_first_column("1234", QUOTED),
    "Python's lists": "".join(f"{items}\n" for items in LISTS),
    "Python's lists in quotes": "items\n" + "".join(f'"{items}"\n' for items in LISTS),
    "lists beside a bare item": "[fig, oat]\n[fig, oat, rye]\noat\n[rye, fig]\n",
    "arules' sets": "".join("{" + ",".join(items) + "}\n" for items in LISTS),
}
