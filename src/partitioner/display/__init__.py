"""How results look: text, HTML, plots and progress bars."""
