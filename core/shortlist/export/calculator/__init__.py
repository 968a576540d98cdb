"""calculator.html: a form that predicts one case offline."""
