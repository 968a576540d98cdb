"""The symbolic form of a model, from which its SQL, its workbook and its calculator are rendered."""
