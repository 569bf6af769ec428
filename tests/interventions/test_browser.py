from playwright.sync_api import expect


def test_what_if_and_an_intervention_in_the_browser(site, new_page, accessible):
    site.run_command("play", "werewolf", "--players", 6, "--games", 6, "--seed", 1, "--collection", "edited-talk")
    page = new_page()
    site.log_in(page)

    def check_page():
        for width in 375, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        accessible(page)

    page.goto(f"{site.url}/interventions/?collection=edited-talk")
    page.get_by_label("Messages", exact=True).fill("8")
    check_page()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("heading", name="Messages", exact=True)).to_be_visible(timeout=60_000)
    check_page()
    page.get_by_role("group", name="Messages", exact=True).get_by_role("link").first.click()
    page.get_by_role("link", name="Replay", exact=True).click()
    what_if_link = page.get_by_role("link", name="What if…").first
    expect(what_if_link).to_be_visible()
    check_page()
    what_if_link.click()
    page.get_by_label("says").fill("I am the Seer. I checked Bob: wolf.")
    check_page()
    page.get_by_role("button", name="Play both").click()
    expect(page.get_by_role("region", name="Edited message")).to_contain_text("I checked Bob: wolf.")
    expect(page.get_by_role("region", name="Original message")).not_to_contain_text("I checked Bob: wolf.")
    check_page()
