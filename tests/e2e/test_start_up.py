"""What a run loads as it starts."""

from harness import absent

FETCH = "curl -fsS https://allowed.test/ok"


def test_c_ares_is_needed_only_by_a_run_that_may_reach_hosts(box):
    broken = {"LD_LIBRARY_PATH": str(box.write("~/libraries/libcares.so.2").parent)}
    box.run("touch", "offline", env=broken)
    assert box.path("offline").exists()
    flags = ["--allow-domain", "allowed.test"]
    result = box.run("touch", "online", flags=flags, env=broken, status=125)
    assert "needs c-ares (Debian's libc-ares2)" in result.stderr and absent(box.path("online"))
    box.run("touch", "online", flags=flags)
    assert box.path("online").exists()


def test_c_ares_is_loaded_before_the_command_could_replace_it(box, net):
    box.networking(allowedDomains=["allowed.test"])
    folder = box.mkdir("libraries")
    box.inside(f"touch libraries/libcares.so.2; env -u LD_LIBRARY_PATH {FETCH}",
               env={"LD_LIBRARY_PATH": str(folder)})
    assert (folder / "libcares.so.2").exists()
