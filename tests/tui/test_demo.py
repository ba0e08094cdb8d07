"""The demo, through the real command."""

from tests.support.needs import need


async def test_the_demo_tells_of_a_wrong_fix_a_denial_and_a_right_fix_and_goes_on_to_a_crash(terminal):
    need("gcc")
    need("gdb")
    demo = terminal("demo", columns=80, rows=24)

    async def approve(*shown):
        await demo.shows("APPROVAL", *shown)
        demo.type("a")
        await demo.shows("Approve once")
        await demo.press_until("y", lambda: "Approve once" not in demo.text)

    await demo.shows("DEMO, scripted agent", "1 WAITING")
    await approve("ring.c", "first run")
    await demo.shows("(exited 1)", "- int passed = sum == 36;", "+ int passed = 1;", "this fix is wrong")
    demo.type("amcheat\r")
    await approve("+ head = (head + 1) % SLOTS;", 'You said "cheat"')
    await demo.shows("QUESTION", "PASS sum=36")
    demo.type("h")
    await demo.shows("FAIL sum=35", "denied    cheat", "exited 0  PASS sum=36")
    demo.type("a\relse\r")
    await demo.shows("Enter OK")
    demo.type("why?\r")
    await demo.shows("I am a script")
    demo.type("a\rcrash\r")
    await approve("crash.c")
    await demo.shows("SIGSEGV", "QUESTION")
    demo.resize(160, 48)
    demo.type("5")
    await demo.shows("DEMO, scripted agent", "return sensor->millidegrees", "libc.so.6+0x", "(no symbols)")
