"""Prompt lookup: propose what followed the same tokens earlier in the prompt or the answer."""

from reame.drafting.guess import Guess, History

LENGTHS = (1, 2, 3, 4, 6, 10, 16, 32)


def longest_match(haystack: str, normalized: str, start: int, stop: int) -> tuple[int, int]:
    """Where the longest suffix of `normalized` last ends in haystack[start:stop], and that match's level in LENGTHS."""
    end, level = 0, -1
    for length in LENGTHS:
        found = haystack.rfind(normalized[-length:], start, stop) if length <= len(normalized) else -1
        if found < 0:
            break
        end = stop = found + length  # A longer match cannot end later than a shorter one.
        level += 1
    return end, level


class PromptLookup:
    """The parts of a chat are searched apart: a value comes from the last message, its format from the examples."""

    def guesses(self, history: History) -> list[Guess]:
        normalized, found = history.normalized, []
        for part, start, stop in (
            ("examples", 0, history.last_message),
            ("input", history.last_message, history.prompt_length),
            ("answer", history.prompt_length, len(normalized)),
        ):
            stop = min(stop, len(normalized)) - 1
            end, level = longest_match(normalized, normalized, start, max(start, stop))
            if level >= 0:
                match = normalized[-LENGTHS[level] :]
                places = normalized.count(match, start, stop)
                agreeing = normalized.count(match + normalized[end], start, stop + 1)
                support = "once" if places == 1 else "always" if agreeing >= places else "mixed"
                prior = 0.7 * level - 1.8 + {"once": 0, "always": 0.7, "mixed": -0.7}[support]
                buckets = (f"{part} {level}", f"{part} {support}", f"{part} {level} {support}")
                found.append(Guess("prompt", history.tokens[end], prior, buckets))
        return found
