"""Records what Java answers into java.jsonl: `python tests/functions/record_java.py` (needs a JDK).

Each case is a call of one of our functions, and the Java expression that should give the same value.
"""

import json
import random
import subprocess
import tempfile
from itertools import product
from pathlib import Path

HARNESS = """
import java.math.*; import java.net.*; import java.text.*; import java.util.*;
public class Cases {
  static String json(Object value) {
    if (value instanceof Object[] items) value = Arrays.asList(items);
    if (value instanceof List<?> items) return items.stream().map(Cases::json).toList().toString();
    if (value instanceof Number n && !Double.isFinite(n.doubleValue())) return "null";
    if (value instanceof Float f) return "" + f.doubleValue();
    if (!(value instanceof String || value instanceof Character)) return "" + value;
    StringBuilder out = new StringBuilder();
    value.toString().chars().forEach(c -> out.append(String.format("\\\\u%%04x", c)));
    return '"' + out.toString() + '"';
  }
  static long edit(long time, java.util.function.Consumer<Calendar> change) {
    Calendar c = at(time); change.accept(c); return c.getTimeInMillis();
  }
  static Calendar at(long time) { Calendar c = Calendar.getInstance(); c.setTimeInMillis(time); return c; }
  static void show(java.util.concurrent.Callable<Object> call) {
    try { System.out.println(json(call.call())); } catch (Exception e) { System.out.println("null"); }
  }
  public static void main(String[] arguments) { %s }
  %s
}
"""
TEXTS = ["", "a", " Hello, World\t", "/api/v1//items/", "ログイン成功\u3000", "a😀b", "Straße", "a,b,,c,,"]
FLOATS = [0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 2.675, 0.49999999999999994, 1e-4, 0.001, 1234567.891, 1e7, -1.5e20]
INTEGERS = [0, 7, -7, 255, 1234567, -(2**31), 2**40]
TIMES = [0, 1709210096789, 1735689599999, 1767225600000, 1672531200000, 1743461660436, -86400001]
FIELDS = {
    "year": "YEAR", "month": "MONTH", "week": "WEEK_OF_YEAR", "day": "DATE", "hour": "HOUR_OF_DAY",
    "min": "MINUTE", "sec": "SECOND", "msec": "MILLISECOND",
}  # fmt: skip
REGEXES = [
    r"\d+", r"\w+", r"\s+", r"\W", r"[^\d\s]+", r"\bW", ".", ".*", "(?s).", "$", "(?m)^", "(?m)$", "", "x*",
    r"\p{Alpha}+", r"\p{L}+", r"\p{IsHiragana}", r"\p{InKatakana}",
    r"\P{Punct}", r"[a-z&&[^aeiou]]", r"\Qa.b\E",
    r"(?i)HELLO", r"(?i:h)E", r"(?<=/)\w+(?=/)", r"^(?!/api).+",
    r"(?<n>l)\k<n>", r"a++b", r"\h", r"\R", r"\x41|\x{1F600}",
    r"\0141", r"b\z", r"b\Z", "[]a]", "[a||b]", "[+--]", r"(?U)\w+",
    r"\p{javaLowerCase}", "(?x) a b # note", "l{2}", "[{.$]",
    "(?i)STRASSE", "(a", "a{2,1}", "*a",
]  # fmt: skip
SUBJECTS = ["Hello, World 42", "/api/v1/a.b", "ひらカタ１２ é", "ab\r\nab\n", "A😀]|+", "Straße"]
DATE_PATTERNS = [
    "yyyy-MM-dd HH:mm:ss.SSS", "dd/MMM/yyyy:HH:mm:ss Z", "yyyy-MM-dd'T'HH:mm:ssXXX", "yyyyMMddHHmmss",
    "EEE, d MMMM yy h:mm a z", "EEEE D u F G", "YYYY-ww W", "k K 'o''clock' '' S", "yyyy年M月d日",
]  # fmt: skip


def literal(value):
    match value:
        case list():
            return f"new Object[]{{{', '.join(map(boxed, value))}}}"
        case int() if abs(value) >= 2**31 and value != -(2**31):
            return f"{value}L"
    return json.dumps(value)


def boxed(value):
    return f"{value}L" if type(value) is int else literal(value)  # a record's integers are longs


def calls(names, *choices, java=None):
    for name, arguments in product(names.split(), product(*choices)):
        written = [literal(argument) for argument in arguments]
        if java:
            yield name, arguments, java.format(*written)
        elif name.startswith("."):
            yield name, arguments, f"{written[0]}{name}({', '.join(written[1:])})"
        else:
            yield name, arguments, f"{name}({', '.join(written)})"


def string_cases():
    yield from calls(".length .isEmpty .isBlank .trim .strip .toLowerCase .toUpperCase .hashCode", TEXTS)
    yield from calls(".substring .repeat", TEXTS[:4], [0, 1, 3])
    yield from calls(".substring", ["a😀b", "hello"], [-1, 1, 3], [3, 4, 9])
    yield from calls(".charAt .codePointAt", ["hello", "成功"], [-1, 1, 5])
    yield from calls(".indexOf .lastIndexOf .contains .startsWith .endsWith", TEXTS[3:6], ["", "/", "b"])
    yield from calls(".indexOf .lastIndexOf .startsWith", ["/a/b/"], ["", "/"], [-1, 0, 2, 9])
    yield from calls(
        ".equals .equalsIgnoreCase .compareTo .compareToIgnoreCase", *[["ab", "AB", "ß", "SS"]] * 2
    )
    yield from calls(".replace", TEXTS[:4], ["", "/"], ["$1"])
    yield from calls(".split", TEXTS, [",", "/", r"\s+"])
    yield from calls(".split", ["a,b,,c,,", ",a"], [",", "", "(,)"], [-1, 0, 1, 2])
    yield from calls(".replaceAll", SUBJECTS[:4], REGEXES, ["<$0>"])
    yield from calls(".matches", SUBJECTS[4:], REGEXES[:12])
    yield from calls(".replaceFirst", SUBJECTS[4:], REGEXES[14:], ["_"])
    yield from calls(
        ".replaceAll .replaceFirst",
        ["k=v k"],
        [r"(?<key>\w)(=v)?"],
        ["$2$1", "${key}", r"\$1", "$10", "$3", "$"],
    )
    yield from calls("String.join", ["-"], ["a"], ["b", ""])
    yield from calls("URLEncoder.encode", [*TEXTS[2:6], "~*+&"], ["UTF-8", "Shift_JIS"])
    yield from calls("URLDecoder.decode", ["a+b%20c", "%E6%88%90", "100%", "%zz", "%ff"], ["UTF-8"])


def number_cases():
    yield from calls(
        "Math.round Math.rint Math.floor Math.ceil Math.signum Math.abs Math.sqrt Math.log", FLOATS
    )
    yield from calls("Math.exp Math.cbrt Math.sin Math.acos Math.toDegrees Math.log10", [0.0, 0.5, 1000.0])
    yield from calls("String.valueOf Double.toString", FLOATS)
    yield from calls("Math.max Math.min Math.pow", [2, -8, 0.5], [3, 0.5])
    yield from calls("Math.floorDiv Math.floorMod", [7, -7], [2, -2, 0])
    yield from calls("Long.toHexString Long.toBinaryString Long.toString Long.bitCount", INTEGERS)
    yield from calls("Integer.toHexString Integer.toOctalString", INTEGERS[:-1])
    yield from calls("Long.toString", INTEGERS, [36])
    numerals = [
        "12",
        "+12",
        "-012",
        " 12",
        "1.5",
        "1e3",
        "",
        "-",
        "1_000",
        "0x1F",
        "１２",
        "2147483648",
        "1.5f",
        ".5",
    ]
    yield from calls("Integer.parseInt Long.valueOf Long.decode Double.parseDouble", numerals)
    yield from calls("Integer.parseInt", ["ff", "0x1F", "0b1", "-10"], [16, 2])
    yield from calls("Float.parseFloat", ["0.1", "1e50"])
    yield from calls("Float.toString", [0.1, 1e10, 1 / 3], java="Float.toString((float) {})")
    yield from calls("Boolean.parseBoolean", ["TRUE", "yes", ""])
    yield from calls(".intValue", [2.9, -2.9, 1e12], java="Double.valueOf({}).intValue()")
    yield from calls(".intValue", INTEGERS, java="Long.valueOf({}).intValue()")
    for pattern in ["%.2f", "%,.1f", "%08.3f", "%+.0f", "%(f", "%.3e", "%g", "%-9.1f|", "%s"]:
        yield from calls("String.format", [pattern], [[number] for number in FLOATS])
    for pattern in ["%d", "%,d", "%06d", "% d", "%x", "%#010X", "%o", "%5s|%<-5s|%%%n"]:
        yield from calls("String.format", [pattern], [[number] for number in INTEGERS])
    yield from calls(
        "String.format", ["%2$s %1$S", "%b %.2s", "%s %s %s", "%d"], [["ab", "cde"], [None, True]]
    )
    yield from calls("String.format", ["%tF %<tT.%<tL %<tb %<te"], [[time] for time in TIMES])
    for pattern, number in product(["#,##0.00", "0.0%", "#.##", "000", "#.00", "$#,###"], FLOATS[:-1]):
        yield (
            ".format",
            [{"number_pattern": pattern}, number],
            f"new DecimalFormat({literal(pattern)}).format({number})",
        )


def date_cases():
    for (field, constant), time in product(FIELDS.items(), TIMES):
        constant = f"Calendar.{constant}"
        yield ".get", [time, field], f"at({time}L).get({constant})"
        value = 2023 if field == "year" else 1
        yield ".set", [time, field, value], f"edit({time}L, c -> c.set({constant}, {value}))"
        if field != "year":
            yield (
                ".withMax",
                [time, field],
                f"edit({time}L, c -> c.set({constant}, c.getActualMaximum({constant})))",
            )
    for time, months in product(TIMES, [1, -13]):
        yield (
            ".plus",
            [time, {"months": months, "millis": 0}],
            f"edit({time}L, c -> c.add(Calendar.MONTH, {months}))",
        )
    yield from calls(".getDayOfWeek", TIMES, java="at({}).get(Calendar.DAY_OF_WEEK)")
    yield from calls(".format", TIMES, java="new SimpleDateFormat().format(new Date({}))")
    yield from calls(".format", TIMES, DATE_PATTERNS, java="new SimpleDateFormat({1}).format(new Date({0}))")
    for pattern, text in [
        (DATE_PATTERNS[0], "2024-2-9 1:02:03.4 and more"), (DATE_PATTERNS[0], "2024-13-32 25:61:00.000"),
        (DATE_PATTERNS[0], "2024-02-09"), (DATE_PATTERNS[1], "17/jun/2024:16:46:29 -0330"),
        (DATE_PATTERNS[1], "17/June/2024:16:46:29 GMT+09:00"), (DATE_PATTERNS[2], "2024-06-17T16:46:29Z"),
        (DATE_PATTERNS[2], "2024-06-17T16:46:29+09:00"), (DATE_PATTERNS[3], "20240617164629"),
        (DATE_PATTERNS[4], "Mon, 17 June 24 12:05 am JST"), (DATE_PATTERNS[4], "Thu, 17 Jun 99 12:05 PM PDT"),
        (DATE_PATTERNS[8], "2024年6月17日"), ("MMM d HH:mm:ss", "Jun  7 01:02:03"), ("yyyy DDD", "2024 060"),
    ]:  # fmt: skip
        java = f"new SimpleDateFormat({literal(pattern)}).parse({literal(text)}).getTime()"
        yield ".parse", [{"date_pattern": pattern}, text], java


def random_cases():
    chance = random.Random(1)
    for _ in range(60):
        number = round(chance.uniform(-1, 1) * 10 ** chance.randint(-5, 9), chance.randint(0, 9))
        yield from calls("String.format", ["%s %<.2f %<,.0f %<.1e"], [[number]])


def main():
    cases = [*string_cases(), *number_cases(), *date_cases(), *random_cases()]
    methods = [f"static void c{n}() {{ show(() -> {case[2]}); }}" for n, case in enumerate(cases)]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "Cases.java")
        source.write_text(HARNESS % ("".join(f"c{n}();" for n in range(len(cases))), "\n".join(methods)))
        command = ["java", "-Duser.timezone=UTC", "-Duser.language=en", "-Duser.country=US", source]
        answers = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    lines = [
        [name, arguments, json.loads(answer)]
        for (name, arguments, _), answer in zip(cases, answers, strict=True)
    ]
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    Path(__file__).with_name("java.jsonl").write_text(text, errors="backslashreplace")


if __name__ == "__main__":
    main()
