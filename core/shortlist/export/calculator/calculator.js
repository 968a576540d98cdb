// Predict the case in the form, as model/case.py does, and show the result. The model's text is only set as text.

const MILLISECONDS_PER_DAY = 86_400_000;
const model = JSON.parse(document.querySelector("#model").textContent);
const form = document.querySelector("#case");

/** Return the prediction of `model.targets[targetIndex]` for `row`, with its intervals and its waterfall. */
function predictCase(row, targetIndex) {
  const target = model.targets[targetIndex];
  const steps = [...model.steps, ...target.steps];
  const evaluate = createEvaluator(steps, row);
  const prediction = evaluate(["step", target.prediction]);
  if (prediction === null) return null;
  const outOfRange = model.ranges.filter(({ step, bounds: [low, high] }) => {
    const value = evaluate(["step", step]);
    return value !== null && (value < low || value > high);
  });
  return {
    prediction,
    probabilities: model.classes.map(({ probability }) => evaluate(["step", probability])),
    predictionInterval: model.predictionInterval?.map((bound) => evaluate(bound)) ?? null,
    confidenceInterval: computeConfidenceInterval(row, targetIndex),
    waterfall: computeWaterfall(steps, row, target, prediction),
    warnings: outOfRange.map(({ warning }) => warning),
  };
}

/** Return the refit's prediction and confidence bounds for `row` and `targetIndex`, or null if it has none. */
function computeConfidenceInterval(row, targetIndex) {
  const refit = model.confidenceInterval;
  const target = refit?.targets[targetIndex];
  if (!target) return null;
  const evaluateColumn = createEvaluator(refit.columnSteps, row);
  const columns = refit.columns.map((name) => evaluateColumn(["step", name]));
  const combineColumns = (weights) => computeSum(weights.map((weight, index) => weight * columns[index]));
  const [interceptVariance, ...covariances] = target.interceptCovariance;
  const slopeVariance = combineColumns(refit.slopeCovariance.map(combineColumns));
  const variance = interceptVariance + 2 * combineColumns(covariances) + slopeVariance;
  const halfWidth = refit.criticalValue * Math.sqrt(Math.max(variance, 0));

  const steps = [...refit.steps, ...target.steps];
  const eta = createEvaluator(steps, row)(["step", refit.linearPredictor]);
  return [eta, eta - halfWidth, eta + halfWidth].map((value) =>
    createEvaluator([...steps, [refit.linearPredictor, value]], row)(["step", target.prediction]),
  );
}

/** Return the `variables`, largest first, and the `predictions` of `target` as they are added to an average case. */
function computeWaterfall(steps, row, target, prediction) {
  const evaluate = createEvaluator(steps, row);
  const getMagnitude = ({ contributions }) => {
    const values = contributions.map((name) => evaluate(["step", name]));
    return values.length > 1 ? Math.max(...values) - Math.min(...values) : Math.abs(values[0]);
  };
  const variables = [...model.variables].sort((left, right) => getMagnitude(right) - getMagnitude(left));

  let title = target.label;
  let quantity = ["step", target.prediction];
  if (model.classes.length) {
    const index = Math.max(model.classes.findIndex(({ name }) => name === prediction), model.isOrdered ? 1 : 0);
    const classes = model.classes.slice(index, model.isOrdered ? undefined : index + 1);
    title = classes[0].title;
    quantity = ["+", ...classes.map(({ probability }) => ["step", probability])];
  }
  const predictions = Array.from({ length: variables.length + 1 }, (_, addedCount) => {
    const zeroedSteps = variables.slice(addedCount).flatMap(({ contributions }) => contributions.map((name) => [name, 0]));
    return createEvaluator([...steps, ...zeroedSteps], row)(quantity);
  });
  return { title, variables: variables.map(({ name }) => name), predictions };
}

/** Return the value of the form's `control` for `input`: a number, days since 1970, a text or null. */
function readControl(control, input) {
  if (control.options) return input.levelValues[control.selectedIndex] ?? null;
  if (!control.value.trim()) return null;
  if (control.type === "text") return control.value.trim();
  return control.valueAsNumber / (control.type === "date" ? MILLISECONDS_PER_DAY : 1);
}

function formatNumber(value, significantDigits) {
  const isLong = Math.abs(value) >= 10 ** significantDigits;
  return value.toLocaleString("en", isLong ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: significantDigits });
}

/** Format the prediction `value`, as `format_prediction` does. */
function formatPrediction(value, isProbability) {
  if (!isProbability) return formatNumber(value, 4);
  if (value < 0.001) return "<0.1%";
  return value > 0.999 ? ">99.9%" : `${(100 * value).toFixed(1)}%`;
}

function formatChange(change, isProbability) {
  const magnitude = isProbability ? (100 * Math.abs(change)).toFixed(1) : formatNumber(Math.abs(change), 3);
  return `${change < 0 ? "−" : "+"}${magnitude}`;
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function setText(selector, text) {
  document.querySelector(selector).textContent = text;
}

/** Show `waterfall` as a table of bars. `textByName` has the entered values, and `isProbability` sets the format. */
function showWaterfall({ title, variables, predictions }, textByName, isProbability) {
  const labels = variables.map((name) => (textByName.has(name) ? `${name} = ${textByName.get(name)}` : name));
  const values = [...predictions];
  if (labels.length > model.maxWaterfallSteps) {
    const shownCount = model.maxWaterfallSteps - 1;
    labels.splice(shownCount, Infinity, `${variables.length - shownCount} other variables`);
    values.splice(shownCount + 1, Infinity, predictions.at(-1));
  }
  const low = Math.min(...values);
  const span = Math.max(...values) - low || 1;

  function createRow(label, start, end, className, text) {
    const bar = createElement("div", { className: "bar" });
    bar.style.marginLeft = `${(100 * (Math.min(start, end) - low)) / span}%`;
    bar.style.width = `${(100 * Math.abs(end - start)) / span}%`;
    const cells = [createElement("th", { scope: "row" }, label), createElement("td", {}, bar), createElement("td", {}, text)];
    return createElement("tr", { className }, ...cells);
  }
  const createTotalRow = (label, value) => createRow(label, value, value, "total", formatPrediction(value, isProbability));
  const stepRows = labels.map((label, index) => {
    const [start, end] = values.slice(index, index + 2);
    return createRow(label, start, end, end > start ? "raises" : "lowers", formatChange(end - start, isProbability));
  });
  const body = document.querySelector("tbody");
  const { firstLabel, lastLabel } = body.dataset;
  body.replaceChildren(createTotalRow(firstLabel, values[0]), ...stepRows, createTotalRow(lastLabel, values.at(-1)));
  setText("caption", title);
}

/** Show the prediction, intervals and warnings of `result`, whose values are percentages if `isProbability`. */
function showPrediction(result, isProbability) {
  const format = (value) => formatPrediction(value, isProbability);
  setText("#prediction", model.classes.length ? result.prediction : format(result.prediction));
  setText("#classes", model.classes.map(({ name }, index) => `${name}: ${format(result.probabilities[index])}`).join(" · "));
  if (result.predictionInterval) {
    setText("#prediction-interval strong", result.predictionInterval.map(format).join(" to "));
  }
  if (result.confidenceInterval) {
    const [estimate, ...bounds] = result.confidenceInterval.map(format);
    setText("#confidence-interval strong", bounds.join(" to "));
    setText("#confidence-interval span", estimate);
  }
}

/** Predict the case in the form, and show the result or the reason why there is none. */
function updatePage() {
  const row = new Map();
  const textByName = new Map();
  const errors = [];
  for (const control of form.querySelectorAll("[data-index]")) {
    const input = model.inputs[control.dataset.index];
    row.set(input.name, readControl(control, input));
    textByName.set(input.name, control.value || "missing");
    if (control.validity.badInput) errors.push(`'${input.name}' is not a valid ${control.type}. Correct it or clear it.`);
  }
  const targetIndex = document.querySelector("#horizon")?.selectedIndex ?? 0;
  const { label, isProbability } = model.targets[targetIndex];
  const result = errors.length ? null : predictCase(row, targetIndex);
  if (!result && !errors.length) errors.push(model.rejectionMessage);

  setText("#label", label);
  setText("#prediction", "—");
  setText("#classes", "");
  document.querySelector("#prediction-interval")?.toggleAttribute("hidden", !result);
  document.querySelector("#confidence-interval").hidden = !result?.confidenceInterval;
  document.querySelector("#explanation").hidden = !result?.waterfall.variables.length;
  const alerts = (result?.warnings ?? errors).map((message) => createElement("p", { className: "alert" }, message));
  document.querySelector("#warnings").replaceChildren(...alerts);
  if (result) {
    showPrediction(result, isProbability);
    showWaterfall(result.waterfall, textByName, isProbability);
  }
}

// "keyup" is for an incomplete date, which fires no "input" event. "reset" fires before the values change.
for (const eventName of ["input", "keyup", "reset"]) form.addEventListener(eventName, () => setTimeout(updatePage));
form.addEventListener("submit", (event) => event.preventDefault());
updatePage();
// For scripts that check the file against `predict`.
globalThis.predictCase = predictCase;
