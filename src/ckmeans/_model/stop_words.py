"""English function words. Nouns and lexical verbs are absent, since any of them may be a topic."""

_WORDS_BY_CLASS = {
    "determiners": """
        all an another any both each either enough every few less least many more most much neither
        no other others own same several some such that the these this those
        one two three four five six seven eight nine ten""",
    "pronouns": """
        anybody anyone anything everybody everyone everything he her hers herself him himself his
        it its itself me my myself nobody none nothing our ours ourselves she somebody someone
        something their theirs them themselves they us we what whatever which whichever who whoever
        whom whose you your yours yourself yourselves""",
    "auxiliaries": """
        am are be been being can cannot could did do does doing had has have having is may might
        must ought shall should was were will would
        aint arent cant couldnt didnt doesnt dont hasnt havent im isnt ive wasnt wont wouldnt""",
    "prepositions": """
        about above across after against along among around as at before behind below beside besides
        between beyond by despite down during except for from in inside into of off on onto out
        over per since through throughout to toward towards under until up upon via with within
        without""",
    "conjunctions": """
        although and because but how if nor or so than though unless when whenever where whereas
        wherever whether while why yet""",
    "adverbs": """
        again almost already also always anyway else etc even ever further hence here however indeed
        instead just meanwhile never not now often once only otherwise perhaps please quite rather
        really sometimes still then there therefore thus too very""",
}
ENGLISH_STOP_WORDS = " ".join(_WORDS_BY_CLASS.values()).split()
