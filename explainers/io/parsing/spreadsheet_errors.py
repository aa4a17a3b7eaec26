"""The error values that spreadsheets store in cells. A CSV export has them in the application's language."""

_ERRORS_BY_LANGUAGE = {
    "English": "#N/A #DIV/0! #NUM! #VALUE! #REF! #NAME? #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #CONNECT! #BUSY! "
    "#UNKNOWN! #PYTHON! #TIMEOUT! #EXTERNAL! #GETTING_DATA #ERROR!",
    "German": "#NV #ZAHL! #WERT! #BEZUG! #ÜBERLAUF! #KALK!",
    "French": "#NOMBRE! #VALEUR! #NOM? #NUL!",
    "Spanish": "#N/D #¡DIV/0! #¡NUM! #¡VALOR! #¡REF! #¿NOMBRE? #¡NULO!",
    "Portuguese": "#NÚM! #VALOR! #NOME? #NULO!",
    "Italian": "#VALORE! #RIF! #NULLO!",
    "Dutch": "#N/B #DEEL/0! #GETAL! #WAARDE! #VERW! #NAAM? #LEEG!",
}
_LIBREOFFICE_ERRORS = [f"Err:{code}" for code in range(501, 541)]

# Lower case both as Python folds it and as Arrow's `ascii_lower` does, which leaves accented letters unchanged.
ERROR_VALUES = frozenset(
    lowered
    for value in [*" ".join(_ERRORS_BY_LANGUAGE.values()).split(), *_LIBREOFFICE_ERRORS]
    for lowered in (value.lower(), value.encode().lower().decode())
)
