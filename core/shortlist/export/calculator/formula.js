// The interpreter of a model's formula. It is a port of model/formula_evaluation.py, and knows nothing of terms.

/** Return the key by which `text` is matched to a level, as `normalize_level` does. */
function normalizeLevel(text) {
  // The round trip through upper case folds "ß" to "ss", as Python's casefold does.
  const folded = text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().replaceAll("ς", "σ");
  return folded.trim().replace(/\s+/g, " ").replace(/(?<=\p{L})\.$/u, "").replace(/^(-?\d+)\.0+$/, "$1");
}

/** Split `text` at `separator`, except within parentheses, as `split_options` does. */
function splitOptions(text, separator) {
  const pattern = new RegExp(`\\u{${separator.codePointAt(0).toString(16)}}(?![^()]*\\))`, "u");
  return text.normalize("NFKC").split(pattern);
}

/** Return the number at `index` of the pair `text`, such as "120/80 mmHg", or null if it is not a pair. */
function parsePairNumber(text, index) {
  const match = text.normalize("NFKC").match(/^(-?\d+(?:[.,]\d+)?) ?[/x×*] ?(-?\d+(?:[.,]\d+)?)\D*$/);
  return match && Number(match[index + 1].replace(",", "."));
}

function computeMedian(...operands) {
  const numbers = operands.filter((operand) => operand !== null).sort((left, right) => left - right);
  return (numbers[(numbers.length - 1) >> 1] + numbers[numbers.length >> 1]) / 2;
}

function computeSum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

const OPERATORS = {
  "+": (...numbers) => computeSum(numbers),
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / right,
  remainder: (left, right) => left % right,
  power: Math.pow,
  exp: Math.exp,
  ln: Math.log,
  sqrt: Math.sqrt,
  abs: Math.abs,
  floor: Math.floor,
  min: Math.min,
  max: Math.max,
  median: computeMedian,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  "=": (left, right) => left === right,
  same_text: (left, right) => left === right,
  in: (subject, ...options) => options.includes(subject),
  is_missing: (value) => value === null,
  and: (...conditions) => conditions.every(Boolean),
  or: (...conditions) => conditions.some(Boolean),
  not: (condition) => !condition,
  normalize: normalizeLevel,
  contains: (text, part) => text.includes(part),
  has_word: (text, word) => text.toLowerCase().split(/[^\p{L}\p{N}_]+/u).includes(word),
  has_option: (text, separator, key) => splitOptions(text, separator).map(normalizeLevel).includes(key),
  pair_number: parsePairNumber,
};

/**
 * Return a function that evaluates a node for `row`, a Map from column name to a number, a text or null.
 * `steps` are [name, node] pairs, of which a later one replaces an earlier one of the same name.
 */
function createEvaluator(steps, row) {
  const nodeByStep = new Map(steps);
  const valueByStep = new Map();

  function evaluateNode(node, tableRow) {
    if (!Array.isArray(node)) return node;
    const [kind, ...operands] = node;
    const evaluateOperand = (operand) => evaluateNode(operand, tableRow);
    switch (kind) {
      case "input":
        return row.get(operands[0]);
      case "step": {
        const [name] = operands;
        if (!valueByStep.has(name)) valueByStep.set(name, evaluateNode(nodeByStep.get(name)));
        return valueByStep.get(name);
      }
      case "column":
        return tableRow[operands[0]];
      case "table_sum": {
        const [tableRows, summand] = operands;
        return computeSum(tableRows.map((constants) => evaluateNode(summand, constants)));
      }
      case "lookup": {
        const [subject, keys, values, fallback] = operands;
        return values[keys.indexOf(evaluateOperand(subject))] ?? evaluateOperand(fallback);
      }
      case "if":
        for (let index = 0; index < operands.length - 1; index += 2) {
          if (evaluateOperand(operands[index])) return evaluateOperand(operands[index + 1]);
        }
        return evaluateOperand(operands.at(-1));
      default:
        return OPERATORS[kind](...operands.map(evaluateOperand));
    }
  }
  return evaluateNode;
}

