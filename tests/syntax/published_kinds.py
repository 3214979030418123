"""Lark grammars of the kinds that people publish, each with a text that it is meant to admit."""

KINDS = {
    "sql": (
        r"""
start: select ";"?
select: "select"i DISTINCT? columns "from"i table join* ["where"i test] [order] limit?
order: "order"i "by"i column ("asc"i | "desc"i)?
columns: "*" | column ["as"i NAME] ("," column ["as"i NAME])*
column: NAME ("." NAME)? | NAME "(" ("*" | column) ")"
table: NAME NAME? | "(" select ")" NAME
join: ("left"i | "inner"i)? "join"i table "on"i test
?test: test ("and"i | "or"i) test | "not"i test | "(" test ")" | value OP value | column "is"i "null"i
value: column | SIGNED_NUMBER | TEXT
limit: "limit"i INT
DISTINCT.2: "distinct"i
OP: "<" | "<=" | "<>" | "=" | ">" | ">="
TEXT: /'([^']|'')*'/
%import common (CNAME, INT, SIGNED_NUMBER, WS, SQL_COMMENT, C_COMMENT)
NAME: CNAME | /`[^`]+`/
%ignore WS
%ignore SQL_COMMENT
%ignore C_COMMENT
""",
        "SELECT a, count(*) AS n FROM t u -- x\nJOIN v ON u.a <= 1e3 WHERE b = 'it''s' /* y */ order by a desc;",
    ),
    "config": (
        r"""
start: _NL? (pair _NL)* section*
section: "[" KEY ("." KEY)* "]" _NL (pair _NL)*
pair: KEY "=" value
?value: STRING | LONG | DATE | FLOAT | INT | "true" | "false" | "[" [value ("," value)* ","?] "]"
KEY: /[\w-]+/
STRING: /"(?!"").*?(?<!\\)(\\\\)*?"/
LONG: /"{3}.*?"{3}/s
DATE.3: /\d{4}-\d\d-\d\d/
FLOAT.2: /[+-]?\d+\.\d+(e[+-]?\d+)?/i
INT: /[+-]?(0|[1-9](_?\d)*)/ | /0x[0-9a-f]+/i
_NL: (/\r?\n[\t ]*/ | COMMENT)+
COMMENT: /#[^\n]*/
%ignore /[\t ]+/
""",
        'a = "x\\"y" # c\n[b.c]\nd = [1_0, 2.5E3, 0xF,]\ne = """l\n"m"""\nf = 2020-01-02\n',
    ),
    "markup": (
        r"""
start: prolog? element
prolog: "<?xml" attribute* "?>"
element: "<" NAME attribute* ("/>" | ">" (element | TEXT | CDATA | REFERENCE)* "</" NAME ">")
attribute: NAME "=" (/"[^"<]*"/ | /'[^'<]*'/)
NAME: /[A-Za-z_:][-\w:.]*/
TEXT: /[^<&]+/
CDATA: "<![CDATA[" /.*?/s "]]>"
REFERENCE: /&(#\d+|\w+);/
%ignore /\s+/
%ignore /<!--.*?-->/s
""",
        "<?xml v='1'?>\n<a b=\"c\" d='e'>x &amp; y<!-- z --><b/><![CDATA[<]]]></a>",
    ),
    "calculator": (
        r"""
start: statement+
statement: "let" NAME "=" sum ";" | "if" sum "then" statement ["else" statement] | "print" sum ";" | NAME "=" sum ";"
?sum: product | sum ("+" | "-") product
?product: power | product ("*" | "/" | "//") power
?power: atom ["**" power]
?atom: NUMBER | NAME | "-" atom | "(" sum ")" | NAME "(" [sum ("," sum)*] ")" | "not" atom | ESCAPED_STRING
NAME: /(?!(let|if|then|else|print|not)\b)[a-z_]\w*/
%import common (NUMBER, ESCAPED_STRING, WS, SH_COMMENT)
%ignore WS
%ignore SH_COMMENT
""",
        'let iffy = 2**.5e1//f(x, "a"); # c\nif not iffy then print -1.; else letter = 1;',
    ),
    "bounded_keywords": (
        r"""
start: clause (_AND clause | _OR clause)*
clause: _NOT? (FIELD (":" | ">=" | ">") term | term | "(" start ")")
term: WORD | PHRASE | "[" WORD _TO WORD "]"
_AND.2: /\bAND\b/i
_OR.2: /\bOR\b/i
_NOT.2: /\bNOT\b/i
_TO: /\bTO\b/
FIELD: /[a-z_]+(?=[:>])/
WORD: /[\w*?.]+/
PHRASE: /"[^"]*"(~\d+)?/
%ignore " "
""",
        'a:b* and not (c>=1.5 OR "d e"~2) AND f:[1 TO 2]',
    ),
    "patch": (
        r"""
start: "*** Begin" LF hunk+ "*** End" LF?
hunk: "*** Add: " name LF ("+" /(.+)/? LF)+ | "*** Update: " name LF (("@@" | "@@ " /(.+)/) LF | line)+
name: /(.+)/
line: ("+" | "-" | " ") /(.+)/ LF
%import common.LF
""",
        "*** Begin\n*** Add: a b\n+x\n+\n*** Update: c\n@@ d\n-e\n+f\n*** End",
    ),
    "timestamp_tool": (
        r"""
start: expr
expr: term (SP ADD SP term)* | term
term: factor (SP MUL SP factor)* | factor
factor: INT | MONTH SP DAY ("st" | "nd" | "rd" | "th") SP YEAR " at " /(1[0-2]|[1-9])/ /(AM|PM)/
SP: " "
ADD: "+"
MUL: "*"
MONTH: "May" | "March" | "Mar"
DAY: /[12][0-9]|3[01]|[1-9]/
YEAR: DIGIT~4
%import common (INT, DIGIT)
""",
        "4 + 44 * Mar 21st 2025 at 10AM",
    ),
    "sentences": (
        r"""
start: SENTENCE (" " SENTENCE)~0..2 "\n" VERDICT
SENTENCE: /[A-Z].{1,200}?[.!?]/
VERDICT: "yes"i | "no"i
""",
        "It is. So it goes!\nYes",
    ),
    "counted_summary": (
        r"""
start: /.{1,300}\./ /[a-z]+/
""",
        "It is. So.yes",
    ),
    "counted_lines": (
        r"""
start: "Title: " /.{5,80}/ "\n" "Summary: " /.{10,500}\./ "\n" "Tags: " /\w{1,20}/ (", " /\w{1,20}/)~0..4
""",
        "Title: Hello\nSummary: It is. So it goes.\nTags: a, b",
    ),
    "counted_words": (
        r"""
start: "<a>" /(\w+\s){2,60}\w+\./ "</a>" /[\s\S]{1,400}[.!?]/ " END"
""",
        "<a>a b c.</a>x. y! END",
    ),
    "python_strings": (
        r"""
start: NAME "(" [argument ("," argument)*] ")"
argument: [NAME "="] (STRING | LONG_STRING | DEC | FLOAT | HEX | IMAG | "None" | "[" [argument ("," argument)*] "]")
NAME: /[^\W\d]\w*/
STRING: /([ubf]?r?|r[ubf])("(?!"").*?(?<!\\)(\\\\)*?"|'(?!'').*?(?<!\\)(\\\\)*?')/i
LONG_STRING: /([ubf]?r?|r[ubf])("{3}.*?(?<!\\)(\\\\)*?"{3}|'''.*?(?<!\\)(\\\\)*?''')/is
_DIGITS: "0".."9" ("_"? "0".."9")*
DEC: "1".."9" ("_"? "0".."9")* | "0" ("_"? "0")* /(?![1-9])/
HEX.2: "0" ("x" | "X") ("_"? ("0".."9" | "a".."f" | "A".."F"))+
DECIMAL: "." _DIGITS | _DIGITS "." _DIGITS?
FLOAT.2: _DIGITS ("e" | "E") ["+" | "-"] _DIGITS | DECIMAL [("e" | "E") ["+" | "-"] _DIGITS]
IMAG.2: (_DIGITS | FLOAT) ("J" | "j")
%ignore /[\t \f]+/
%ignore /\\[\t \f]*\r?\n/
""",
        "f(r'a\\'', b=[1_0, 0x1f, 1.e3j, '''x\n'''], c=None)",
    ),
    "table": (
        r"""
start: header row+
header: "#" " "? (WORD _SEPARATOR?)+ _NL
row: (_anything _SEPARATOR?)+ _NL
_anything: INT | WORD | NON_SEPARATOR_STRING | FLOAT | SIGNED_FLOAT
NON_SEPARATOR_STRING: /[a-zA-Z.;\\\/]+/
_SEPARATOR: /[ ]+/ | "\t" | ","
%import common.NEWLINE -> _NL
%import common (WORD, INT, FLOAT, SIGNED_FLOAT)
""",
        "# a,b\n1,x/y -2.5\n",
    ),
    "shell": (
        r"""
start: _NL* (pipeline (_NL+ | ";"))* pipeline?
pipeline: command (("|" | "||" | "&&") command)* "&"?
command: (NAME "=" word)* word+ (/\d?>>?/ word)?
word: /[^\s|&;<>"'#$()]+/ | /"(\\.|[^"\\])*"/ | "$" NAME | "$(" pipeline ")"
NAME: /[A-Za-z_]\w*/
_NL: /(\r?\n)+\s*/
COMMENT: /\s*/ "#" /[^\n]/*
%ignore /[ \t]+/
%ignore COMMENT
""",
        'A=1 ls -l "a b" $(pwd) 2>x | wc # c\n\n  echo $A &',
    ),
}

GIVING_BACK = {
    "wrapped_call": (
        r"""
start: think? call+
think: "<think>" /.+/s "</think>" /\s+/?
call: "<call>" "<n>" /.+/s "</n>" ("<arg name=\"" /[^"]+/ "\">" /.*/s "</arg>")* "</call>" "\n"?
""",
        '<think>a\n</think>\n<call><n>f</n><arg name="x">1 < 2</arg><arg name="y"></arg></call>',
    ),
    "fenced": (
        r"""
start: /(.|\n)*/ "```" /\w+/ "\n" /[\s\S]+/ "\n```" /.*/s
""",
        "See:\n```py\nx = 1\n```\nDone",
    ),
    "react": (
        r"""
start: step* "Final Answer: " TEXT
step: "Thought: " TEXT "Action: " ("search" | "search_all") "[" TEXT "]" NEWLINE
TEXT: /[^\]]+/
%import common.NEWLINE
""",
        "Thought: a\nAction: search_all[b]\nFinal Answer: c",
    ),
}
