"""LangChain's OpenAIEmbeddings sends ids from OpenAI's tokenizer, unless it is told not to."""

import pytest

from reame.errors import InvalidRequest
from reame.protocols import embeddings
from tests.harness import call


@pytest.mark.parametrize("given", [[[0, 5, 6]], [0, 5, 6], ["a", [0, 4]]])
def test_ids_under_openais_names_are_refused_with_the_remedy(open_fake, given):
    service = open_fake()
    with pytest.raises(InvalidRequest, match="check_embedding_ctx_length=False"):
        call(embeddings.create, service, model="text-embedding-3-small", input=given)
    assert call(embeddings.create, service, model="minilm", input=given)["data"]
    assert call(embeddings.create, service, model="text-embedding-ada-002", input=["a b"])["data"]


def test_ids_without_the_embedders_special_tokens_are_refused_under_any_name(open_fake):
    with pytest.raises(InvalidRequest, match="check_embedding_ctx_length=False"):
        call(embeddings.create, open_fake(), model="minilm", input=[[4, 5, 6]])
