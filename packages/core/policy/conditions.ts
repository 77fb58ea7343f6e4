import { type ASTNode, Environment, ParseError, type ParseResult } from "@marcbachmann/cel-js";
import { LRUCache } from "lru-cache";
import { RE2JS } from "re2js";
import { getErrorMessage, RequestError } from "#util/errors.ts";
import { ExactNumber, isObject, type JsonObject } from "#util/json.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { runWithTimeout } from "#util/run-with-timeout.ts";

const EVALUATION_TIMEOUT_MS = 1000;
const MAX_MS_PER_TOOL = 2;
const LOOP_MACROS = new Set(["all", "exists", "exists_one", "map", "filter", "bind"]);

/** cel-js's `matches` backtracks and cannot be overridden, so calls are rewritten to this RE2 function. */
const LINEAR_MATCHES = "matchesInLinearTime";

/**
 * Functions whose cost can be superlinear in their input. cel-js parses a duration with a backtracking regex.
 */
const EXPENSIVE_FUNCTIONS = new Set([LINEAR_MATCHES, "duration"]);

const PRINCIPAL_FIELDS = ["name", "role", "groups"] as const;

const DECIMAL_PATTERN = /^(-?)(\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i;
const MAX_INTEGER_DIGITS = 100;

interface ConditionInput {
  args?: JsonObject;
  tool: { name: string; server: string; readOnly: boolean };
  principal: { name: string; role: string; groups: readonly string[] };
}

/** The compiled CEL expression in a policy's `when`. */
export interface PolicyCondition {
  readsArguments: boolean;
  readsTool: boolean;
  /** The fields of `principal` that it can read. */
  principalFields: readonly (typeof PRINCIPAL_FIELDS)[number][];
  /**
   * Returns `undefined` on a runtime error, such as a missing argument or a timeout. The timeout is measured
   * from `startedAt` (a `performance.now()` value), so that all conditions on one call share it.
   */
  evaluate(input: ConditionInput, startedAt?: number): boolean | undefined;
  /**
   * Returns `undefined` if the result depends on `args` or on a variable that `input` omits. Reading one is an
   * error, which CEL's `&&` and `||` ignore if their other operand decides.
   */
  evaluatePartially(input: Partial<Omit<ConditionInput, "args">>): boolean | undefined;
}

/** Bounded by program size too: a short pattern can compile to many instructions, of about 70 bytes each. */
const regexCache = new LRUCache<string, RE2JS>({
  max: 500,
  maxSize: 200_000,
  sizeCalculation: (pattern) => pattern.programSize(),
  memoMethod: (source) => RE2JS.compile(source),
});

const environment = new Environment({ homogeneousAggregateLiterals: false, enableOptionalTypes: true })
  .registerVariable("args", "map<string, dyn>")
  .registerVariable({ name: "tool", schema: { name: "string", server: "string", readOnly: "bool" } })
  .registerVariable({ name: "principal", schema: { name: "string", role: "string", groups: "list<string>" } })
  .registerFunction(`string.${LINEAR_MATCHES}(string): bool`, (text: string, pattern: string) =>
    regexCache.memo(pattern).matcher(text).find(),
  );

// JSON has a single number type, so arithmetic must accept mixed operands: the caller may send 2 or 2.5.
for (const [operator, applyOperator] of Object.entries<(left: number, right: number) => number>({
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / right,
})) {
  const applyToMixedOperands = (left: bigint | number, right: bigint | number): number =>
    applyOperator(Number(left), Number(right));
  environment.registerOperator(`int ${operator} double: double`, applyToMixedOperands);
  environment.registerOperator(`double ${operator} int: double`, applyToMixedOperands);
}

const getCelArguments = memoizeByIdentity((args: JsonObject) => toCelValue(args));

/** Throws a `RequestError` that names the cause if `source` can never evaluate to a boolean. */
export function compileCondition(source: string): PolicyCondition {
  let program = compileExpression(source);

  const nodes = flattenAst(program.ast);
  const functionNames = nodes.flatMap((node) =>
    node.op === "rcall" || node.op === "call" ? [node.args[0]] : [],
  );
  const loopCount = functionNames.filter((name) => LOOP_MACROS.has(name)).length;
  const callsExpensiveFunction = functionNames.some((name) => EXPENSIVE_FUNCTIONS.has(name));
  const variableNames = new Set(nodes.flatMap((node) => (node.op === "id" ? [node.args] : [])));
  const readsArguments = variableNames.has("args");

  // The watchdog starts a thread per evaluation, so it is used only for expressions of unbounded cost.
  const mayRunLong = loopCount > 1 || (readsArguments && (loopCount > 0 || callsExpensiveFunction));

  // A condition that does not read `args` runs once per listed tool, and would time out again for each one.
  let hasTimedOut = false;

  // `evaluatePartially` also runs once per tool, but a condition on `args` is not validated for that.
  let slowEvaluationsMs = 0;

  function evaluateProgram(variables: object, startedAt: number): boolean | undefined {
    if (hasTimedOut) return undefined;

    function runProgram(): boolean | undefined {
      try {
        const result: unknown = program(variables);
        return typeof result === "boolean" ? result : undefined;
      } catch {
        return undefined;
      }
    }
    if (!mayRunLong) return runProgram();

    const remainingMs = Math.ceil(startedAt + EVALUATION_TIMEOUT_MS - performance.now());
    if (remainingMs <= 0) return undefined;
    try {
      return runWithTimeout(remainingMs, runProgram);
    } catch {
      // cel-js and RE2JS keep state between evaluations, which an interruption can corrupt.
      hasTimedOut = !readsArguments;
      regexCache.clear();
      program = compileExpression(source);
      return undefined;
    }
  }

  return {
    readsArguments,
    readsTool: variableNames.has("tool"),
    principalFields: findPrincipalFields(nodes),
    evaluate: ({ args = {}, tool, principal }, startedAt = performance.now()) =>
      evaluateProgram(
        { args: readsArguments ? getCelArguments(args) : undefined, tool, principal },
        startedAt,
      ),
    evaluatePartially(input) {
      if (slowEvaluationsMs > EVALUATION_TIMEOUT_MS) return undefined;

      const startedAt = performance.now();
      const result = evaluateProgram(input, startedAt);
      const elapsedMs = performance.now() - startedAt;
      if (readsArguments && elapsedMs > MAX_MS_PER_TOOL) slowEvaluationsMs += elapsedMs;
      return result;
    },
  };
}

/**
 * Validates `source` before it is saved. Also rejects a visibility condition that is too slow to evaluate for
 * every tool.
 */
export function validateCondition(source: string): PolicyCondition {
  const condition = compileCondition(source);
  if (condition.readsArguments) return condition;

  const sampleInput = {
    tool: { name: "a__b", server: "a", readOnly: false },
    principal: { name: "a", role: "member", groups: ["a"] },
  };
  for (
    let attemptCount = 0, totalMs = 0;
    attemptCount < 20 && totalMs < EVALUATION_TIMEOUT_MS;
    attemptCount++
  ) {
    const start = performance.now();
    condition.evaluate(sampleInput);
    const elapsedMs = performance.now() - start;
    if (elapsedMs < MAX_MS_PER_TOOL) return condition;
    totalMs += elapsedMs;
  }
  throw createInvalidConditionError("it is too slow to evaluate for every tool. Use fewer or shorter loops");
}

/** Returns all fields if `principal` is used in any other way than `principal.FIELD`. */
function findPrincipalFields(nodes: readonly ASTNode[]): PolicyCondition["principalFields"] {
  const isPrincipal = (node: ASTNode): boolean => node.op === "id" && node.args === "principal";
  const selectedFields = nodes.flatMap((node) =>
    node.op === "." && isPrincipal(node.args[0]) ? [node.args[1]] : [],
  );

  if (selectedFields.length < nodes.filter(isPrincipal).length) return PRINCIPAL_FIELDS;
  return PRINCIPAL_FIELDS.filter((field) => selectedFields.includes(field));
}

function compileExpression(source: string): ParseResult {
  const program = parseExpression(source);

  for (const node of flattenAst(program.ast)) {
    if (node.op !== "rcall" || node.args[0] !== "matches") continue;
    node.args[0] = LINEAR_MATCHES;
    validateRegexLiteral(node.args[2][0]);
  }

  const { error, type } = program.check();
  if (error !== undefined)
    throw createInvalidConditionError(error.summary.replaceAll(LINEAR_MATCHES, "matches"));
  if (type !== "bool" && type !== "dyn")
    throw createInvalidConditionError(`it evaluates to type ${type}, expected bool`);
  return program;
}

function parseExpression(source: string): ParseResult {
  try {
    return environment.parse(source);
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    throw createInvalidConditionError(
      `${error.summary} at character ${(error.range?.start ?? source.length) + 1}`,
    );
  }
}

function validateRegexLiteral(node: ASTNode | undefined): void {
  if (node?.op !== "value" || typeof node.args !== "string") return;
  try {
    regexCache.memo(node.args);
  } catch (error) {
    throw createInvalidConditionError(`matches takes an RE2 pattern (${getErrorMessage(error)})`);
  }
}

function createInvalidConditionError(cause: string): RequestError {
  return new RequestError("invalid", `when: not a valid condition over args, tool and principal: ${cause}.`);
}

function flattenAst(node: ASTNode): ASTNode[] {
  if (node.op === "value" || node.op === "id") return [node];

  const children = [node.args].flat(3).filter((child) => typeof child !== "string");
  return [node, ...children.flatMap(flattenAst)];
}

/** Converts integers to CEL's exact `int`, and objects to Maps, which inherit no keys like `constructor`. */
function toCelValue(value: unknown): unknown {
  if (typeof value === "number") return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (value instanceof ExactNumber) return parseExactInteger(value.digits) ?? Number(value.digits);
  if (Array.isArray(value)) return value.map(toCelValue);
  if (!isObject(value)) return value;
  return new Map(Object.entries(value).map(([key, member]) => [key, toCelValue(member)]));
}

/** Accepts any notation, so that `9007199254740993.0` cannot bypass a condition on `9007199254740993`. */
function parseExactInteger(text: string): bigint | undefined {
  const [, sign = "", integerPart = "", fraction = "", exponent = "0"] = DECIMAL_PATTERN.exec(text) ?? [];
  const digits = integerPart + fraction;
  const pointIndex = integerPart.length + Number(exponent);

  const isInteger =
    pointIndex > 0 && pointIndex <= MAX_INTEGER_DIGITS && !/[^0]/.test(digits.slice(pointIndex));
  return isInteger ? BigInt(sign + digits.slice(0, pointIndex).padEnd(pointIndex, "0")) : undefined;
}
