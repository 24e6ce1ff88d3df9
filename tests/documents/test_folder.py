import pytest

from reame.documents.folder import files_in, stamped_files


@pytest.fixture
def root(tmp_path):
    for name in "docs/a.txt", "docs/sub/b.txt", "outside/c.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path / "docs"


def names(root, **options):
    return [name for name, _ in files_in(root, **options)]


@pytest.mark.parametrize(("target", "followed"), [("../outside/c.txt", "link"), ("../outside", "link/c.txt")])
def test_a_link_out_of_the_folder_is_followed_only_when_asked(root, caplog, target, followed):
    (root / "link").symlink_to(target)
    assert names(root) == names(root) == ["a.txt", "sub/b.txt"]
    [warning] = caplog.messages
    assert str(root / "link") in warning and "--follow-links" in warning
    assert [name for name, _, _ in stamped_files(root, None, follow_links=True)] == ["a.txt", followed, "sub/b.txt"]


def test_a_chain_of_links_is_judged_by_its_end(root):
    (root / ".hop").symlink_to("../outside/c.txt")
    (root / "out.txt").symlink_to(".hop")
    (root / "in.txt").symlink_to("../docs/a.txt")
    (root.parent / "alias").symlink_to("docs")
    assert names(root.parent / "alias") == ["a.txt", "in.txt", "sub/b.txt"]


@pytest.mark.parametrize("target", ["sub", ".", "missing", "link"])
@pytest.mark.parametrize("follow_links", [False, True])
def test_a_link_that_adds_no_file_is_named(root, caplog, target, follow_links):
    (root / "link").symlink_to(target)
    assert names(root, follow_links=follow_links) == ["a.txt", "sub/b.txt"]
    assert f"the link {root / 'link'} is left out" in caplog.text


def test_a_link_to_a_hidden_subfolder_is_followed(root):
    (root / "sub").rename(root / ".store")
    (root / "current").symlink_to(".store")
    assert names(root) == ["a.txt", "current/b.txt"]


def test_followed_links_make_no_loop(root):
    (root / "up").symlink_to("..")
    (root.parent / "outside/again").symlink_to(".")
    assert names(root, follow_links=True) == ["a.txt", "sub/b.txt", "up/outside/c.txt"]
