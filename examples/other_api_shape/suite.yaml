id: faq
targets:
  - {ref: agent:faq@draft, connection: faq}
cases:
  - id: in-french
    vars: {language: fr}
    input: Quand ouvrez-vous ?
    rules: [{contains: midi}]
  - id: keeps-the-thread
    vars: {language: en}
    caller:
      script: ["When do you open?", "Sorry, when?"]
    rules: [{contains: As I said}]
