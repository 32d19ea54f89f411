package console_test

func (c *onCall) events() {
	c.Start()
	c.SetFault("bank", true)
	c.Publish("events.refund", `{"id":"r1","needs":"approval"}`)
	c.Publish("events.refund", `{"id":"r2","needs":"approval"}`)
	c.visit("/")
	c.click(`#nav [href="/events"]`)
	c.click(`[href$="state=awaiting"]`)
	c.rows(2)
	c.shows("#list", "wait for approval")
	c.shows("#verdict", "In step")
	c.inspect("events")

	c.click(`[data-key="refunds:r1"] .key`)
	c.until(`(signal.elements.name.value = "approval", true)`)
	c.inspect("explain-awaiting")
	c.submit("#signal [name=value]", "yes")
	c.shows("#notice", "must be JSON")
	c.until(`(signal.elements.name.value = "approval", true)`)
	c.submit("#signal [name=value]", "true")
	c.shows("#state", "waiting")
	c.SetFault("bank", false)
	c.click("#try button")
	c.shows("#state", "done")

	c.visit("/explain?key=r2")
	c.click("#cancel summary")
	c.click("#cancel button")
	c.shows("#state", "cancelled")
	c.until(`!document.querySelector("#steer")`)
}
