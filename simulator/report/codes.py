"""The report's section on coded transcripts."""

from simulator.analysis.agreement import agreement, agreement_cells
from simulator.analysis.code_summary import code_cells
from simulator.analysis.frame import Frame
from simulator.report.elements import Figure, ReportTable, Section, even_texts


def codes_section(frame: Frame) -> Section:
    codes, figures = frame.read("codes"), []
    if len(cells := code_cells(codes)) > 1:
        caption = "A model gave these codes, without knowing the arm. Their means and effects are with the others."
        counts = codes.group_by(["code", "judge", "labelled_by", "value", "kept"], use_threads=False)
        figures.append(
            Figure("Model-labelled codes", caption, None, ReportTable(cells, counts.aggregate([([], "count_all")])))
        )
    if (table := agreement(codes)).num_rows:
        caption = "Kappa is 0 for agreement by chance, and 1 for full agreement."
        kappas = ["Cohen's kappa", *even_texts(table["kappa"].to_pylist())]
        cells = [[*row[:-1], kappa] for row, kappa in zip(agreement_cells(table), kappas, strict=True)]
        figures.append(Figure("Agreement between judges", caption, None, ReportTable(cells, table)))
    return Section(figures=figures)
