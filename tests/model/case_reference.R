# Prints R_RISKS of test_case.py. From tests/:
#   python -c "import case_tables; print(case_tables.build_survival_table().to_csv())" | Rscript model/case_reference.R
library(survival)
table <- read.csv(file("stdin"))
fit <- coxph(Surv(days, died) ~ age + stage, table)
curve <- survfit(fit, data.frame(age = 70, stage = "III"), conf.type = "log-log")
at_times <- summary(curve, times = c(400, 900))
print(1 - cbind(at_times$surv, at_times$upper, at_times$lower), digits = 5)
