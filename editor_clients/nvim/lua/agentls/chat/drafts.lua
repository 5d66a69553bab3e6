--- Keeps drafts that are out of sight: words to an ask while another session is shown, and all of them after a quit.
local attachments = require("agentls.attachments")
local prompt = require("agentls.chat.prompt")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")

local M = {}

local left = {} ---@type table<string, agentls.Draft> by session

--- A prompt goes along to the next session. Words to an ask would mean something else there.
local function follow_session()
  local id, ask = sessions.current and sessions.current.id, prompt.ask
  if ask and ask.sessionId ~= id and sessions.lookup(ask.sessionId) and prompt.text() ~= "" then
    left[ask.sessionId], prompt.ask = prompt.take_now(), nil
  end
  if id and left[id] then
    prompt.give_back(left[id])
    left[id] = nil
  end
end

local function folder()
  return vim.fs.joinpath(vim.fn.stdpath("state"), "agentls", "drafts", vim.fn.sha256(sessions.workspace()):sub(1, 16))
end

local function save()
  for _, draft in ipairs(vim.list_extend({ prompt.peek() }, vim.tbl_values(left))) do
    local content, attached = attachments.from_draft(draft)
    local saved = { text = content, attachments = attached }
    vim.fn.mkdir(folder(), "p", "0700")
    vim.fn.writefile({ vim.json.encode(saved) }, ("%s/%d.json"):format(folder(), vim.uv.hrtime()))
  end
end

--- Takes up what earlier Neovims left in this workspace.
function M.restore()
  for name in vim.fs.dir(folder()) do
    local path = vim.fs.joinpath(folder(), name)
    local ok, saved = pcall(function()
      return vim.json.decode(vim.fn.readfile(path)[1])
    end)
    if ok and os.remove(path) then
      prompt.give_back(attachments.to_draft(saved.text, saved.attachments))
    end
  end
end

function M.start()
  signal.on("switched", follow_session)
  vim.api.nvim_create_autocmd(
    "VimLeavePre",
    { group = vim.api.nvim_create_augroup("agentls.drafts", {}), callback = save }
  )
end

return M
