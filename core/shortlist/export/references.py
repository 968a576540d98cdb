"""The bibliography of the methods paragraph, keyed by in-text citation."""

_JRSS = "Journal of the Royal Statistical Society, Series B"
_JASA = "Journal of the American Statistical Association"

REFERENCES = {
    "Aalen and Johansen, 1978": (
        "Aalen, O. O. and Johansen, S. (1978). An empirical transition matrix for non-homogeneous Markov chains based "
        "on censored observations. Scandinavian Journal of Statistics, 5(3), 141–150."
    ),
    "Andersen and Gill, 1982": (
        "Andersen, P. K. and Gill, R. D. (1982). Cox's regression model for counting processes: a large sample study. "
        "The Annals of Statistics, 10(4), 1100–1120."
    ),
    "Bell and McCaffrey, 2002": (
        "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression "
        "with multi-stage samples. Survey Methodology, 28(2), 169–181."
    ),
    "Belloni et al., 2014": (
        "Belloni, A., Chernozhukov, V. and Hansen, C. (2014). Inference on treatment effects after selection "
        "among high-dimensional controls. Review of Economic Studies, 81(2), 608–650."
    ),
    "Belloni et al., 2016": (
        "Belloni, A., Chernozhukov, V. and Wei, Y. (2016). Post-selection inference for generalized linear models "
        "with many controls. Journal of Business & Economic Statistics, 34(4), 606–619."
    ),
    "Belsley et al., 1980": (
        "Belsley, D. A., Kuh, E. and Welsch, R. E. (1980). Regression Diagnostics: Identifying Influential Data and "
        "Sources of Collinearity. Wiley."
    ),
    "Benjamini and Hochberg, 1995": (
        "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate: a practical and powerful "
        f"approach to multiple testing. {_JRSS}, 57(1), 289–300."
    ),
    "Brant, 1990": (
        "Brant, R. (1990). Assessing proportionality in the proportional odds model for ordinal logistic regression. "
        "Biometrics, 46(4), 1171–1178."
    ),
    "Chen and Chen, 2008": (
        "Chen, J. and Chen, Z. (2008). Extended Bayesian information criteria for model selection with large "
        "model spaces. Biometrika, 95(3), 759–771."
    ),
    "Cochran, 1954": (
        "Cochran, W. G. (1954). The combination of estimates from different experiments. Biometrics, 10(1), 101–129."
    ),
    "Crowson et al., 2016": (
        "Crowson, C. S., Atkinson, E. J. and Therneau, T. M. (2016). Assessing calibration of prognostic risk scores. "
        "Statistical Methods in Medical Research, 25(4), 1692–1706."
    ),
    "DeLong et al., 1988": (
        "DeLong, E. R., DeLong, D. M. and Clarke-Pearson, D. L. (1988). Comparing the areas under two or more "
        "correlated receiver operating characteristic curves: a nonparametric approach. Biometrics, 44(3), 837–845."
    ),
    "Duan, 1983": (
        f"Duan, N. (1983). Smearing estimate: a nonparametric retransformation method. {_JASA}, 78(383), 605–610."
    ),
    "Fan and Li, 2001": (
        "Fan, J. and Li, R. (2001). Variable selection via nonconcave penalized likelihood and its oracle "
        f"properties. {_JASA}, 96(456), 1348–1360."
    ),
    "Firth, 1993": ("Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika, 80(1), 27–38."),
    "Friedman et al., 2010": (
        "Friedman, J., Hastie, T. and Tibshirani, R. (2010). Regularization paths for generalized linear "
        "models via coordinate descent. Journal of Statistical Software, 33(1), 1–22."
    ),
    "Graf et al., 1999": (
        "Graf, E., Schmoor, C., Sauerbrei, W. and Schumacher, M. (1999). Assessment and comparison of prognostic "
        "classification schemes for survival data. Statistics in Medicine, 18(17–18), 2529–2545."
    ),
    "Grambsch and Therneau, 1994": (
        "Grambsch, P. M. and Therneau, T. M. (1994). Proportional hazards tests and diagnostics based on weighted "
        "residuals. Biometrika, 81(3), 515–526."
    ),
    "Harrell, 2015": "Harrell, F. E. (2015). Regression Modeling Strategies, 2nd edition. Springer.",
    "Hastie et al., 2009": (
        "Hastie, T., Tibshirani, R. and Friedman, J. (2009). The Elements of Statistical Learning, "
        "2nd edition. Springer."
    ),
    "Heinze and Schemper, 2002": (
        "Heinze, G. and Schemper, M. (2002). A solution to the problem of separation in logistic regression. "
        "Statistics in Medicine, 21(16), 2409–2419."
    ),
    "Hoerl and Kennard, 1970": (
        "Hoerl, A. E. and Kennard, R. W. (1970). Ridge regression: biased estimation for nonorthogonal "
        "problems. Technometrics, 12(1), 55–67."
    ),
    "Holm, 1979": (
        "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
        "Statistics, 6(2), 65–70."
    ),
    "MacKinnon and White, 1985": (
        "MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix "
        "estimators with improved finite sample properties. Journal of Econometrics, 29(3), 305–325."
    ),
    "Meinshausen, 2007": (
        "Meinshausen, N. (2007). Relaxed Lasso. Computational Statistics & Data Analysis, 52(1), 374–393."
    ),
    "Pate et al., 2023": (
        "Pate, A., Riley, R. D., Collins, G. S., van Smeden, M., Van Calster, B., Ensor, J. and Martin, G. P. (2023). "
        "Minimum sample size for developing a multivariable prediction model using multinomial logistic regression. "
        "Statistical Methods in Medical Research, 32(3), 555–571."
    ),
    "Paul et al., 2008": (
        "Paul, D., Bair, E., Hastie, T. and Tibshirani, R. (2008). “Preconditioning” for feature selection and "
        "regression in high-dimensional problems. Annals of Statistics, 36(4), 1595–1618."
    ),
    "Piironen et al., 2020": (
        "Piironen, J., Paasiniemi, M. and Vehtari, A. (2020). Projective inference in high-dimensional problems: "
        "prediction and feature selection. Electronic Journal of Statistics, 14(1), 2155–2197."
    ),
    "Riley et al., 2020": (
        "Riley, R. D., Ensor, J., Snell, K. I. E. et al. (2020). Calculating the sample size required for developing a "
        "clinical prediction model. BMJ, 368, m441."
    ),
    "Rubin, 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    "Shah and Samworth, 2013": (
        "Shah, R. D. and Samworth, R. J. (2013). Variable selection with error control: another look at "
        f"stability selection. {_JRSS}, 75(1), 55–80."
    ),
    "Tibshirani, 1996": (
        f"Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. {_JRSS}, 58(1), 267–288."
    ),
    "Uno et al., 2007": (
        "Uno, H., Cai, T., Tian, L. and Wei, L. J. (2007). Evaluating prediction rules for t-year survivors with "
        f"censored regression models. {_JASA}, 102(478), 527–537."
    ),
    "Varma and Simon, 2006": (
        "Varma, S. and Simon, R. (2006). Bias in error estimation when using cross-validation for model "
        "selection. BMC Bioinformatics, 7, 91."
    ),
    "Yuan and Lin, 2006": (
        "Yuan, M. and Lin, Y. (2006). Model selection and estimation in regression with grouped variables. "
        f"{_JRSS}, 68(1), 49–67."
    ),
    "Yurdakul and Naranjo, 2020": (
        "Yurdakul, B. and Naranjo, J. (2020). Statistical properties of the population stability index. "
        "Journal of Risk Model Validation, 14(4), 89–100."
    ),
    "Zhang, 2010": (
        "Zhang, C.-H. (2010). Nearly unbiased variable selection under minimax concave penalty. "
        "Annals of Statistics, 38(2), 894–942."
    ),
    "Zou, 2006": (f"Zou, H. (2006). The adaptive lasso and its oracle properties. {_JASA}, 101(476), 1418–1429."),
    "Zou and Hastie, 2005": (
        "Zou, H. and Hastie, T. (2005). Regularization and variable selection via the elastic net. "
        f"{_JRSS}, 67(2), 301–320."
    ),
}


def find_cited_references(text: str) -> list[str]:
    """Return the full reference of each key of `REFERENCES` that occurs in `text`, in alphabetical order."""
    return sorted(reference for citation, reference in REFERENCES.items() if citation in text)
